defaults: [base]
scenes:
  _target_: isp.scenes.Letters
  eps_r: ${default:isp.scenes.Letters}
  loss: ${default:isp.scenes.Letters} # Im eps_r: a number or a range
