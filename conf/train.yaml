defaults:
  - common
  - _self_
  - geometry: paper
  - data: digits
  - model_input: bp
  - model: slim
  - loss: contrast
  - optimizer: muon_short
  - trainer: default
  - callbacks: null
  - logger: local
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

snr: 20 # of the training data, in dB: a number, a range such as [3,33], or null for no noise
test_snr: auto # a number or a list; auto is `snr` if that is a number, and else 20
seed: 0 # of the weights, the order and the training noise
batch_size: 16
init: null # a checkpoint to fine-tune, or shipped; it brings its model, input and geometry
trust: [] # your own classes that it may name
augment: true # with the geometry's exact symmetries
data_dir: data
default_output: outputs/train

hydra:
  help:
    header: "python -m isp.train: simulate what is missing, train a network, and test it."
