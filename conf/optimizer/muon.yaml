method:
  _target_: isp.training.optimizers.Muon
  _partial_: true
  lr: 4.0e-3
  weight_decay: ${default:isp.training.optimizers.Muon}
schedule: { _target_: isp.training.optimizers.warmup_decay, _partial_: true, warmup: 0.01 }
clip: 3000 # largest norm of the gradient, or null
