_target_: isp.models.ResidualUNet
widths: [64, 96, 128, 160] # one for each level
depth: 1 # residual blocks a level, on each path
