# The paper's U-Net.
_target_: isp.models.UNet
widths: [64, 128, 256] # one for each level
depth: 2 # convolutions a level, on each path
