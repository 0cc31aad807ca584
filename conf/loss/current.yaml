_target_: isp.losses.CurrentLoss
divide_by_beta: ${default:isp.losses.CurrentLoss} # false: as printed, for an incident field of unit amplitude
