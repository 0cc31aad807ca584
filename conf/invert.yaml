defaults:
  - common
  - _self_
  - solver: auto # method= means the same
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

input: ??? # an Institut Fresnel, .mat, .npz, HDF5 or long-form CSV file
size: null # side of the domain in metres; 0.2 for Fresnel 2005 and 0.15 for 2001
pixels: null # cells along a side; 64
frequencies: null # those to use, in GHz or Hz; all
checkpoint: null # a network trained for this set-up
trust: [] # your own classes that the checkpoint may name
snr: null # dB, if known

# For a file that does not say these itself:
geometry: { path: null } # a YAML file; geometry=FILE is short for this
variables: null # [e_sca:E_s]
axes: null # [receiver,source]
time_convention: null # physics for exp(-iwt), engineering for exp(+iwt)
length_unit: null # m, cm or mm
frequency_unit: null # Hz, MHz or GHz
scene: null # which of a stack, from 0
default_output: outputs/invert

hydra:
  help:
    header: "python -m isp.invert: image the permittivity from a measurement file."
