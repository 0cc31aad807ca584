method: { _target_: torch.optim.AdamW, _partial_: true, lr: 2.0e-3, fused: true }
schedule: { _target_: isp.training.optimizers.warmup_decay, _partial_: true }
clip: 3000 # largest norm of the gradient, or null
