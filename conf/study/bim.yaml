# @package _global_
# BIM for Table 1 and Figs. 3 and 4. Below the paper's scale it takes only the first scenes.
defaults: [base, _self_, { override /solver: bim }]

network: bim
checkpoint: null
name: ${data.name}/bim-at${test_snr}dB
scenes_by_scale: { paper: 2000, small: 48, smoke: 2 }
data: { test: "${scenes_by_scale.${hydra:runtime.choices.scale}}" }
hydra:
  sweeper:
    params:
      seed: 0
      data: digits,polygons
      test_snr: 20,5
