_target_: isp.models.DominantCurrent
cut: ${default:isp.models.DominantCurrent} # least singular value, over the largest
modes: ${default:isp.models.DominantCurrent} # Fourier modes on each side of zero
