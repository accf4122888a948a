# Your own rig: setup=rig data.rig=DIR. Without labels, all of it is for training.
name: rig
estimate_rate: true # for the tracking metrics, if the rig states none
recordings:
  rig:
    _target_: sgccca.io.own_rig.read_rig
    rig: ${data.rig}
    labelled: if_any
split:
  _target_: sgccca.datamodules.in_time_order
  train: 0.7
  val: 0.1
  test: 0.2
