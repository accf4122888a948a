defaults:
  - /recordings: epfl
  - _self_

name: LTB
split:
  _target_: sgccca.datamodules.by_name
  train: laboratory
  val: terrace
  test: basketball
