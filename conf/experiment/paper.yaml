# @package _global_
# The paper's protocol. Choose `loss` and `snr`.
defaults:
  - override /model: paper
  - override /optimizer: sgd
geometry: { kernel: richmond }
augment: false
test_snr: [20, 5]
trainer: { epochs: 150 }
