_target_: isp.solvers.CIE
attempts: ${default:isp.solvers.CIE}
sharpen: ${default:isp.solvers.CIE}
lossy: ${default:isp.solvers.CIE}
iterations: ${default:isp.solvers.CIE}
tolerance: ${default:isp.solvers.CIE}
