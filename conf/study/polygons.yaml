# @package _global_
# Fig. 4: the same networks, trained on digits, on polygons.
defaults: [base, _self_, { override /data: polygons }]

hydra:
  sweeper:
    params:
      network: contrast_clean,contrast_5dB,current_clean,field_5dB
      test_snr: 20,5
