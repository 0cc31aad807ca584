# Many kinds of shape, size and material. Letters and the Austria profile are kept out.
defaults: [base]
train: 4000
val: 48
test: 200
volume_fields: [j] # the other two follow from it
folder: null # of the official MNIST files
scenes:
  _target_: isp.scenes.Mixture
  parts:
    digits:
      weight: 14
      family: { _target_: isp.scenes.Digits, folder: "${data.folder}" }
    strong_digits:
      weight: 20
      family: { _target_: isp.scenes.Digits, folder: "${data.folder}", eps_r: [3, 5.2] }
    lossy_digits:
      weight: 2
      family: { _target_: isp.scenes.Digits, folder: "${data.folder}", loss: [0, 1.5] }
    polygons:
      weight: 14
      family: { _target_: isp.scenes.Polygons, eps_r: [1, 5.2] }
    boxes:
      weight: 12
      family: { _target_: isp.scenes.Boxes, parts: [1, 2], radius: [0.2, 0.45], eps_r: [1.5, 5.2] }
    strokes:
      weight: 6
      family: { _target_: isp.scenes.Strokes, eps_r: [1.5, 5.2] }
    patches:
      weight: 4
      family: { _target_: isp.scenes.Patches }
    rings:
      weight: 8
      family: { _target_: isp.scenes.Disks, parts: [1, 4], radius: [0.05, 0.3], rings: 0.6, cores: 0.1 }
    blobs:
      weight: 3
      family: { _target_: isp.scenes.Blobs }
    lossy:
      weight: 2
      family: { _target_: isp.scenes.Boxes, loss: [0, 1.5] }
    weak:
      weight: 2
      family: { _target_: isp.scenes.Disks, parts: [1, 4], rings: 0.3, cores: 0.3, eps_r: [1, 1.6] }
    small:
      weight: 12
      family:
        _target_: isp.scenes.Shrunk
        family:
          _target_: isp.scenes.Mixture
          parts:
            rings:
              weight: 5
              family: { _target_: isp.scenes.Disks, radius: [0.12, 0.4], rings: 0.35, cores: 0.25, eps_r: [1, 7] }
            boxes:
              weight: 2
              family: { _target_: isp.scenes.Boxes, radius: [0.3, 0.5], eps_r: [1, 7] }
            blobs:
              weight: 2
              family: { _target_: isp.scenes.Blobs, radius: [0.25, 0.5], eps_r: [1, 7] }
            lossy:
              weight: 2
              family: { _target_: isp.scenes.Disks, radius: [0.12, 0.4], rings: 0.25, cores: 0.3, loss: [0, 2] }
            voids: # as of fat in water, or a hole in soil
              weight: 2
              family: { _target_: isp.scenes.Disks, radius: [0.12, 0.42], rings: 0.2, cores: 0.3, eps_r: [0.05, 1] }
            voids_and_solids:
              weight: 2
              family: { _target_: isp.scenes.Blobs, radius: [0.25, 0.5], eps_r: [0.05, 2.5], loss: [0, 0.2] }
