# Frames 0-229, 230-287 and 360-399: the others have no detector boxes.
name: wildtrack_detections
recordings:
  wildtrack_detections:
    _target_: sgccca.io.wildtrack.wildtrack_detections
    root: ${data.root}
    clip: false # true cuts boxes at the border of the picture before they get identities
split:
  _target_: sgccca.datamodules.in_time_order
  train: 230
  val: 58
  test: 40
