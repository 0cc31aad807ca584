_target_: isp.solvers.GaussNewton
iterations: 30
inner: 60
smoothing: 1.0
lossy: true
hopping: true
tolerance: 0.01
