defaults:
  - /recordings: epfl
  - _self_

name: TBL
split:
  _target_: sgccca.datamodules.by_name
  train: terrace
  val: basketball
  test: laboratory
