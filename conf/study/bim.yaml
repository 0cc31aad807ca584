# @package _global_
# BIM for Table 1 and Figs. 3 and 4. Below the paper's scale it takes only the first scenes.
defaults:
  - base
  - /scale/bim: ${scale}
  - _self_
  - override /solver: bim

network: bim
checkpoint: null
verdict: false
name: ${data.name}/bim-at${test_snr}dB
hydra:
  sweeper:
    params:
      seed: 0
      data: digits,polygons
      test_snr: 20,5
