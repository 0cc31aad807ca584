_target_: isp.models.ResidualUNet
widths: ${default:isp.models.ResidualUNet} # one for each level
depth: ${default:isp.models.ResidualUNet} # residual blocks a level, on each path
