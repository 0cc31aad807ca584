_target_: isp.solvers.Born
regularisation: 0.01
