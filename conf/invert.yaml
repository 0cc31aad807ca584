defaults:
  - common
  - _self_
  - solver: auto # method= means the same
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

input: ??? # a Touchstone, Institut Fresnel, .mat, .npz, HDF5, CSV or .xlsx file; or a folder of .s2p
size: null # side of the domain in metres; 0.2 for Fresnel 2005 and 0.15 for 2001
pixels: null # cells along a side; 64
frequencies: null # those to use, in GHz or Hz, or all; by default a long sweep is thinned
checkpoint: null # a network trained for this set-up
trust: [] # your own classes that the checkpoint may name
snr: null # dB, if known

# Other scans of the same rig:
empty: null # with no object, which calibrates the antennas
cylinder: null # with a centred, known cylinder, which does so too
cylinder_radius: null # metres
cylinder_eps_r: null
reference: null # from before, to image the change

# What you know of the object:
region: null # a radius in metres, or a file with a mask of the cells that it may fill
known: null # a file with a map of eps_r, which is NaN or empty where it is to be found
start: null # a file with a guess of eps_r, or a number such as 20+5j
bounds: null # [lowest,highest] of eps_r

# The results:
mat: false # also write result.mat
cut: null # [x0,y0,x1,y1] in metres, of the profile; by default through the strongest part

# For a file that does not say these itself:
geometry: { path: null } # a YAML file; geometry=FILE is short for this
variables: null # [e_sca:E_s]
axes: null # [receiver,source]
time_convention: null # physics for exp(-iwt), engineering for exp(+iwt)
length_unit: null # m, cm or mm
frequency_unit: null # Hz, MHz or GHz
scene: null # which of a stack, from 0
polarisation: null # TM or TE
pairing: null # of a folder, as tx{source}_rx{receiver}.s2p
self_terms: null # true keeps the pairs in which an antenna listens to itself
phaseless: null # true uses only the total field's magnitude
default_output: outputs/invert

hydra:
  help:
    header: "python -m isp.invert: image the permittivity from a measurement file."
