# The paper's set-up. Lengths are in metres.
_target_: isp.Geometry
wavelength: 0.075
size: 0.42
pixels: 64
sources: { _target_: isp.ring, count: 36, radius: 0.75 }
receivers: { _target_: isp.ring, count: 36, radius: 0.75 }
kernel: ${default:isp.Geometry} # corrected or richmond
background: ${default:isp.Geometry} # its eps_r, such as 20+5j
polarisation: ${default:isp.Geometry} # TM or TE
phaseless: ${default:isp.Geometry} # true if the receivers record only |E_tot|
