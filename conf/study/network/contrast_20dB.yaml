# @package _global_
defaults: [{ override /loss: contrast }]
snr: 20
