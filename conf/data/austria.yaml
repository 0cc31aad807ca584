defaults: [base]
train: null
val: null
test: null
scenes:
  _target_: isp.scenes.Austria
  left: 2 # eps_r of each part
  right: 2
  annulus: 2
  vary: false # true: the paper's 15 variations
