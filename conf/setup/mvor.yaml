name: mvor
recordings:
  mvor:
    _target_: sgccca.io.mvor.mvor
    root: ${data.root}
split:
  _target_: sgccca.datamodules.in_time_order
  train: 513
  val: 128
  test: 71
