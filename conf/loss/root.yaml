_target_: isp.losses.RootLoss
floor: ${default:isp.losses.RootLoss} # the RMS error of a scene that counts as solved
