# @package _global_
defaults: [{ override /loss: contrast }]
snr: null
