_target_: isp.solvers.CSI
iterations: 400
multiplicative: false
tolerance: 0.003
