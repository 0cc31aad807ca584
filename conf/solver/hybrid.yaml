_target_: isp.solvers.Hybrid
checkpoint: ${checkpoint}
trust: ${trust}
attempts: ${default:isp.solvers.Hybrid} # starts for a scene whose data stay unexplained
