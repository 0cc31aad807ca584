_target_: isp.solvers.Born
regularisation: ${default:isp.solvers.Born}
