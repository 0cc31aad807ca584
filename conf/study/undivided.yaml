# @package _global_
# The guided losses as printed, not divided by beta, beside the networks of Table 1.
defaults: [base, _self_]

hydra:
  sweeper:
    params:
      network: contrast_clean,contrast_5dB,current_clean,field_5dB,current_clean_undivided,field_5dB_undivided
      test_snr: 20,5
