# @package _global_
defaults: [{ override /loss: field }]
snr: 5
loss: { divide_by_beta: false }
