# @package _global_
defaults: [{ override /loss: field }]
snr: 5
