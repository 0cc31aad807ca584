defaults:
  - common
  - _self_
  - geometry: paper
  - data: digits
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

splits: null # of train, val and test; null takes those that the data has
parts: 1 # to split the work over jobs: -m parts=4 part=0,1,2,3
part: 0
data_dir: data
default_output: outputs/generate

hydra:
  help:
    header: "python -m isp.generate: simulate scene sets into HDF5 shards under data_dir."
