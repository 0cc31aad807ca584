# For trying things out.
_target_: isp.models.UNet
widths: [8, 16] # one for each level
depth: ${default:isp.models.UNet} # convolutions a level, on each path
