_target_: isp.solvers.Hybrid
checkpoint: ${checkpoint}
trust: ${trust}
attempts: 6 # starts for a scene whose data stay unexplained
