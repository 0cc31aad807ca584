# @package _global_
# The best recipe, small enough for minutes on a CPU, on a few disks. Give it your geometry.
defaults:
  - best
  - override /data: disks
data:
  train: 4000
  test: 100
  volume_fields: [j]
  scenes: { radius: [0.03, 0.17], cores: 0.3, eps_r: [1, 3.5] }
model: { widths: [32, 48, 64] }
snr: [10, 30]
test_snr: 20
trainer: { epochs: 10 }
