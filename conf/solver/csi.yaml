_target_: isp.solvers.CSI
iterations: ${default:isp.solvers.CSI}
multiplicative: ${default:isp.solvers.CSI}
tolerance: ${default:isp.solvers.CSI}
