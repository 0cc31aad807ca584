# @package _global_
# Every step in about a minute. The results mean nothing.
default_output: outputs/paper/smoke
geometry: { pixels: 16 }
data: { test: 3 }
hydra: { sweeper: { params: { seed: 0 } } }
