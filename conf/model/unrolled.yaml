# It takes the measurements and the physics, and so no model_input.
_target_: isp.models.Unrolled
steps: ${default:isp.models.Unrolled}
widths: ${default:isp.models.Unrolled} # of each step's network, one for each level
coarsening: ${default:isp.models.Unrolled} # its cells are this many times as wide
