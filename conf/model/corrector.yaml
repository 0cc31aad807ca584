# It takes the measurements and the physics, and so no model_input.
_target_: isp.models.Corrector
widths: ${default:isp.models.Corrector} # one for each level
depth: ${default:isp.models.Corrector} # residual blocks a level, on each path
rounds: ${default:isp.models.Corrector} # corrections in validation and test
lifetime: ${default:isp.models.Corrector} # rounds a scene; a step trains on twice this times batch_size
rigs: ${default:isp.models.Corrector} # train for this many random rigs, with geometry=dense
