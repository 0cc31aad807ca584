defaults: [base]
scenes:
  _target_: isp.scenes.Polygons
  parts: ${default:isp.scenes.Polygons}
  eps_r: ${default:isp.scenes.Polygons}
  loss: ${default:isp.scenes.Polygons} # Im eps_r: a number or a range
