_target_: isp.models.SourceImages
stride: 2 # cells a sample
