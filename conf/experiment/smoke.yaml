# @package _global_
# Every step of a run, in seconds.
defaults:
  - override /model: tiny
  - override /optimizer: adamw
geometry: { pixels: 32 }
data: { train: 32, val: 8, test: 16 }
batch_size: 8
trainer: { epochs: 2 }
