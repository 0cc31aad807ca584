# Stop when the validation score has not fallen for `patience` epochs.
early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: ${oc.select:data.monitor,val/mse}
  patience: 5
