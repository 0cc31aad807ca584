# @package _global_
# Wei and Chen's set-up, and their kind of scene: a few weak disks.
defaults:
  - rods
  - override /geometry: wei_chen
data:
  scenes: { parts: [1, 4], radius: [0.07, 0.2], cores: 0, eps_r: [1, 1.5] }
snr: [15, 40]
test_snr: 26
