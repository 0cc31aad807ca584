# @package _global_
data: { train: 16, val: 2 }
model: { widths: [4, 8] }
trainer: { epochs: 1 }
test_snr: 20
