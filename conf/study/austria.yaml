# @package _global_
# Fig. 6: 15 variations of the Austria profile, with training and test both at 20 dB.
defaults: [base, _self_, { override /data: austria }]

data: { test: null, scenes: { vary: true } }
test_snr: 20
hydra:
  sweeper:
    params:
      network: current_20dB,field_20dB
