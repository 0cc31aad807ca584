defaults: [base]
train: null
val: null
test: null
scenes:
  _target_: isp.scenes.Austria
  left: ${default:isp.scenes.Austria} # eps_r of each part
  right: ${default:isp.scenes.Austria}
  annulus: ${default:isp.scenes.Austria}
  vary: ${default:isp.scenes.Austria} # true: the paper's 15 variations
