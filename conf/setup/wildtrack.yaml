name: wildtrack
recordings:
  wildtrack:
    _target_: sgccca.io.wildtrack.wildtrack
    root: ${data.root}
split:
  _target_: sgccca.datamodules.in_time_order
  train: 288
  val: 72
  test: 40
