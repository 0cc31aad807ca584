defaults: [base]
scenes:
  _target_: isp.scenes.Disks
  parts: ${default:isp.scenes.Disks}
  radius: ${default:isp.scenes.Disks} # in sides of the domain
  rings: ${default:isp.scenes.Disks} # chance that a disk is hollow
  cores: ${default:isp.scenes.Disks} # chance that it holds a smaller one
  eps_r: ${default:isp.scenes.Disks}
  loss: ${default:isp.scenes.Disks} # Im eps_r: a number or a range
