_target_: isp.solvers.Hybrid
checkpoint: ${checkpoint}
trust: ${trust}
