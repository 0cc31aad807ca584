# @package _global_
# A corrector, trained on its own guesses, for any geometry.
defaults:
  - override /data: varied
  - override /model: corrector
  - override /loss: root
  - override /optimizer: muon
snr: [3, 35]
test_snr: [20, 5]
augment: false # it turns and mirrors each scene itself
batch_size: 4 # new scenes a step
trainer: { epochs: 4, precision: auto }
