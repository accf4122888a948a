name: plaza
recordings:
  plaza:
    _target_: examples.own_data_set.read_plaza
    file: plaza.json
split:
  _target_: sgccca.datamodules.in_time_order
  train: 0.7
  val: 0.1
  test: 0.2
