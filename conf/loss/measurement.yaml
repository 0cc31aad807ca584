_target_: isp.losses.MeasurementLoss
truth_weight: ${default:isp.losses.MeasurementLoss} # with 0, the truth is never read
faint: ${default:isp.losses.MeasurementLoss} # cells under this share of the peak scatter once
