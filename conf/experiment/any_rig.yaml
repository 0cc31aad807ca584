# @package _global_
# One corrector for many rigs. It is sized for a GPU.
defaults:
  - corrector
  - override /geometry: dense
data: { train: 60000, fine_share: 0.05, volume_fields: [] }
model: { rigs: 600 }
batch_size: 40
trainer: { epochs: 5 }
