_target_: isp.solvers.BIM
sparsity: ${default:isp.solvers.BIM}
noise_sparsity: ${default:isp.solvers.BIM}
iterations: ${default:isp.solvers.BIM}
inner: ${default:isp.solvers.BIM}
accelerate: ${default:isp.solvers.BIM}
tolerance: ${default:isp.solvers.BIM}
