_target_: isp.models.BackPropagation
