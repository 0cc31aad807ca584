# @package _global_
defaults: [{ override /loss: current }]
snr: 20
