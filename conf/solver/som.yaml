_target_: isp.solvers.SOM
iterations: ${default:isp.solvers.SOM}
cut: ${default:isp.solvers.SOM}
tolerance: ${default:isp.solvers.SOM}
