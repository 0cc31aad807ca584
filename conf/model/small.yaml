_target_: isp.models.UNet
widths: [24, 48, 96, 128] # one for each level
depth: ${default:isp.models.UNet} # convolutions a level, on each path
