defaults: [base]
scenes:
  _target_: isp.scenes.Polygons
  parts: [1, 3]
  eps_r: [1, 5]
  loss: 0 # Im eps_r: a number or a range
