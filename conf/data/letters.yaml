defaults: [base]
scenes:
  _target_: isp.scenes.Letters
  eps_r: [1, 5]
  loss: 0 # Im eps_r: a number or a range
