_target_: isp.models.SourceImages
stride: ${default:isp.models.SourceImages} # cells a sample
