# Event files go to tensorboard/ in the job's folder.
_target_: pytorch_lightning.loggers.TensorBoardLogger
name: ""
version: tensorboard
default_hp_metric: false
