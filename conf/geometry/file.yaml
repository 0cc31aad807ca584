# The set-up in a measurement file or a geometry YAML; geometry=FILE is short for this.
# The options are those of isp.invert.
_target_: isp.data.readers.read_geometry
path: ???
size: null
pixels: null
frequencies: null
geometry: null
variables: null
axes: null
time_convention: null
length_unit: null
frequency_unit: null
scene: null
polarisation: null
pairing: null
region: null
self_terms: null
phaseless: null
empty: null
