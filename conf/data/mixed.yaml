defaults: [base]
train: 48000
val: 400
fine_share: 0.02
volume_fields: [j] # the other two follow from it, and would take 110 GB
folder: null # of the official MNIST files
scenes:
  _target_: isp.scenes.Mixture
  parts:
    digits:
      weight: 40
      family: { _target_: isp.scenes.Digits, folder: "${data.folder}" }
    strong_digits:
      weight: 16
      family: { _target_: isp.scenes.Digits, folder: "${data.folder}", eps_r: [3, 5] }
    lossy_digits:
      weight: 2
      family: { _target_: isp.scenes.Digits, folder: "${data.folder}", loss: [0, 1.5] }
    polygons:
      weight: 22
      family: { _target_: isp.scenes.Polygons }
    rings:
      weight: 9
      family: { _target_: isp.scenes.Disks, parts: [1, 4], radius: [0.05, 0.3], rings: 0.5, cores: 0.1 }
    lossy:
      weight: 3
      family: { _target_: isp.scenes.Disks, rings: 0.2, cores: 0.3, loss: [0, 1.5] }
    weak:
      weight: 4
      family: { _target_: isp.scenes.Disks, parts: [1, 4], rings: 0.3, cores: 0.3, eps_r: [1, 1.6] }
    blobs:
      weight: 4
      family: { _target_: isp.scenes.Blobs }
