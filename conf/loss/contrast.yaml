_target_: isp.losses.ContrastLoss
