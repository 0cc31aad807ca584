# @package _global_
defaults: [{ override /loss: current }]
snr: null
loss: { divide_by_beta: false }
