# @package _global_
# Table 1 and Fig. 3: the paper's four networks on digits.
defaults: [base, _self_]

hydra:
  sweeper:
    params:
      network: contrast_clean,contrast_5dB,current_clean,field_5dB
      test_snr: 20,5
