# @package _global_
# One network for every SNR and a wide mix of scenes: the recipe of the shipped weights.
defaults:
  - override /data: mixed
  - override /model_input: sources
  - override /model: residual
  - override /optimizer: muon
snr: [3, 33]
test_snr: [20, 5]
batch_size: 32
trainer: { epochs: 9, precision: auto }
