defaults:
  - /recordings: epfl
  - _self_

name: BLT
split:
  _target_: sgccca.datamodules.by_name
  train: basketball
  val: laboratory
  test: terrace
