# @package _global_
# A folder of your own measurements, one a file, with no truth, split 80/10/10.
data:
  name: measurements
  folder: ???
  pattern: null # of the files' names; null takes .mat, .npz, HDF5, .csv, .tsv, .xlsx, .exp and Touchstone
  train: null # most scenes in each split; null takes all
  val: null
  test: null
  monitor: val/loss # for callbacks, as there is no MSE
  # For files that do not say these themselves; as for isp.invert.
  size: null
  pixels: null
  frequencies: null
  variables: null
  axes: null
  time_convention: null
  length_unit: null
  frequency_unit: null
  polarisation: null
  region: null
  self_terms: null
  phaseless: null
  empty: null # a scan with no object, kept outside the folder

# They have their own noise.
snr: null
test_snr: null
