# @package _global_
# One corrector for many rigs: the recipe of the shipped one.
defaults:
  - corrector
  - override /geometry: dense
init: shipped
data: { train: 14400, test: 48, volume_fields: [] }
model: { rigs: 600 }
optimizer: { method: { lr: 1.5e-3 } }
trainer: { epochs: 4, limit_train_batches: 780 }
