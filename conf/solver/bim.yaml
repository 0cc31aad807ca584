_target_: isp.solvers.BIM
sparsity: 0.02
iterations: 15
inner: 20
accelerate: true
tolerance: 0.02
