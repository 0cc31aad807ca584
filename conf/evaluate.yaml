defaults:
  - common
  - _self_
  - geometry: paper # unless given, a checkpoint's own geometry is used
  - data: digits
  - solver: network
  - logger: local
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

solvers: null # to compare, in place of solver: [bp,gauss_newton,a/model.ckpt]; the first is the reference
checkpoint: null # for solver=network or hybrid; null takes the shipped weights
trust: [] # your own classes that the checkpoint may name
test_snr: [20, 5] # dB; null for no noise
noise_seed: 0
verdict: true # false leaves out the column trusted, which can take longer than solving
split: test # or val, to choose a solver's settings
data_dir: data
default_output: outputs/evaluate

hydra:
  help:
    header: "python -m isp.evaluate: score a solver or a checkpoint, or compare several."
