# The paper's.
method: { _target_: torch.optim.SGD, _partial_: true, lr: 5.0e-6, momentum: 0.99 }
schedule:
  _target_: isp.training.optimizers.halving
  _partial_: true
  every: ${default:isp.training.optimizers.halving} # epochs
clip: 3000 # not in the paper: the field loss diverges without it
