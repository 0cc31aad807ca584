# @package _global_
defaults: [{ override /loss: current }]
snr: null
