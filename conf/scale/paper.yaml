# @package _global_
# The paper's sizes, for a GPU, with three seeds.
default_output: outputs/paper/paper
data: { test: 2000 }
hydra: { sweeper: { params: { seed: "0,1,2" } } }
