# @package _global_
# The networks that the studies share: python -m isp.train +study=train scale=small
defaults:
  - /scale: small
  - /scale/training: ${scale}
  - /study/network: contrast_clean
  - _self_
  - override /experiment: paper

network: ${hydra:runtime.choices.study/network}
name: networks/${network}-seed${seed}
logger: { by: { method: "${network}" } }
hydra:
  mode: MULTIRUN
  sweeper: { params: { study/network: "glob(*)" } }
