# @package _global_
# Every step of a run, in seconds.
geometry: { pixels: 32 }
data: { train: 32, val: 8, test: 16 }
model: { widths: [8, 16] }
batch_size: 8
trainer: { epochs: 2 }
