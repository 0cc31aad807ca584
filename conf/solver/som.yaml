_target_: isp.solvers.SOM
iterations: 400
cut: 0.4
tolerance: 0.003
