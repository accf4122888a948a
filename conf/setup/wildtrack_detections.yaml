# Frames 0-229, 230-287 and 360-399: the others have no detector boxes.
name: wildtrack_detections
recordings:
  wildtrack_detections:
    _target_: sgccca.io.wildtrack.wildtrack_detections
    root: ${data.root}
    clip: true # cut boxes at the border of the picture before they get identities
    ignore_outside: true # no loss or score for unmatched boxes outside the labelled area
split:
  _target_: sgccca.datamodules.in_time_order
  train: 230
  val: 58
  test: 40
