# Your own permittivity maps, split 80/10/10. docs/measurement-files.md explains the options.
defaults: [base]
train: null
val: null
test: null
scenes:
  _target_: isp.data.readers.Maps
  path: ???
  variable: null
  quantity: null
  axes: null
  rows: null
  time_convention: null
  size: null
  length_unit: null
  test_only: ${default:isp.data.readers.Maps}
