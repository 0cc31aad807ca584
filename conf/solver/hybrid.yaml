_target_: isp.solvers.Hybrid
checkpoint: ${checkpoint}
trust: ${trust}
attempts: 4 # starts for a scene whose data stay unexplained
