# @package _global_
# Fig. 5: networks trained at one SNR and tested at others.
defaults: [base, _self_]

test_snr: [20, 5, 0, 10, 15, 25, 30]
name: mismatch/${network}-seed${seed}
hydra:
  sweeper:
    params:
      network: contrast_20dB,contrast_5dB,field_20dB,field_5dB
