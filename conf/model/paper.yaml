# The paper's U-Net.
_target_: isp.models.UNet
widths: ${default:isp.models.UNet} # one for each level
depth: ${default:isp.models.UNet} # convolutions a level, on each path
