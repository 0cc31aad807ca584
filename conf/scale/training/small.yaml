# @package _global_
# The paper's optimiser, on a U-Net a quarter as wide, for 650 steps in place of about 9,400.
data: { train: 400 }
model: { widths: [16, 32, 64] }
trainer: { epochs: 26, precision: auto }
