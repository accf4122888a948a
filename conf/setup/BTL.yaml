defaults:
  - /recordings: epfl
  - _self_

name: BTL
split:
  _target_: sgccca.datamodules.by_name
  train: basketball
  val: terrace
  test: laboratory
