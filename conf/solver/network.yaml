_target_: isp.solvers.Learned
checkpoint: ${checkpoint}
trust: ${trust}
views: null # symmetric views to average: 8 for the shipped weights, 1 for a checkpoint
