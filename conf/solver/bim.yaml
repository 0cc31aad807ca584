_target_: isp.solvers.BIM
sparsity: 0.02
noise_sparsity: 0.2
iterations: 15
inner: 20
accelerate: true
tolerance: 0.02
