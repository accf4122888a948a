defaults:
  - /recordings: epfl
  - _self_

name: LBT
split:
  _target_: sgccca.datamodules.by_name
  train: laboratory
  val: basketball
  test: terrace
