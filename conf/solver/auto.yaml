_target_: isp.solvers.Auto
checkpoint: ${checkpoint}
trust: ${trust}
