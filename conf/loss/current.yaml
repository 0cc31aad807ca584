_target_: isp.losses.CurrentLoss
divide_by_beta: true # false: as printed, for an incident field of unit amplitude
