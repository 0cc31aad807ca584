# @package _global_
# For a laptop: one seed, and fewer scenes.
default_output: outputs/paper/small
data: { test: 300 }
hydra: { sweeper: { params: { seed: 0 } } }
