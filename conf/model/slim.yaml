# Widths in multiples of 16 fill a processor's vectors, so this takes half the time of `small`.
_target_: isp.models.UNet
widths: [16, 32, 64, 128] # one for each level
depth: ${default:isp.models.UNet} # convolutions a level, on each path
