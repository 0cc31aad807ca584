_target_: isp.solvers.GaussNewton
iterations: ${default:isp.solvers.GaussNewton}
inner: ${default:isp.solvers.GaussNewton}
smoothing: ${default:isp.solvers.GaussNewton}
lossy: ${default:isp.solvers.GaussNewton}
hopping: ${default:isp.solvers.GaussNewton}
tolerance: ${default:isp.solvers.GaussNewton}
