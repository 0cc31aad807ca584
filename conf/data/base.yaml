# What every scene set has. A set of your own lists `base` in its defaults and gives `scenes`.
name: ${hydra:runtime.choices.data}
train: 1000 # scenes in each split; null takes all, for a family with a fixed number
val: 100
test: 2000
seed: ${default:isp.SceneSet} # of the scenes; runs with another `seed` share them
oversample: ${default:isp.SceneSet} # split cells this many times a side to simulate, or auto
fine_share: ${default:isp.SceneSet} # the share of training scenes simulated with cells split 2 x 2
volume_fields: [j, e_tot, e_sca_doi] # stored for the training split only
