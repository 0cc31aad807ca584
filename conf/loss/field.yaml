_target_: isp.losses.FieldLoss
divide_by_beta: ${default:isp.losses.FieldLoss} # false: as printed, for an incident field of unit amplitude
