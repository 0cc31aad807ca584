# Keep the epoch with the best validation score as best.ckpt. model.ckpt then has its weights.
best_checkpoint:
  _target_: pytorch_lightning.callbacks.ModelCheckpoint
  monitor: ${oc.select:data.monitor,val/mse}
  filename: best
  enable_version_counter: false
