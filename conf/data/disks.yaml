defaults: [base]
scenes:
  _target_: isp.scenes.Disks
  parts: [1, 3]
  radius: [0.05, 0.25] # in sides of the domain
  rings: 0 # chance that a disk is hollow
  cores: 0 # chance that it holds a smaller one
  eps_r: [1, 5]
  loss: 0 # Im eps_r: a number or a range
