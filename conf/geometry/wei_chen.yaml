# Wei and Chen, IEEE TGRS 57(4), 1849 (2019).
_target_: isp.Geometry
wavelength: 0.75
size: 2.0317460317460316 # 128/63: their cell centres run from -1 to 1
pixels: 64
sources: { _target_: isp.ring, count: 16, radius: 3 }
receivers: { _target_: isp.ring, count: 32, radius: 3 }
kernel: richmond
amplitude: 3158.273408348595j # i k 120 pi
