defaults:
  - /recordings: epfl
  - _self_

name: TLB
split:
  _target_: sgccca.datamodules.by_name
  train: terrace
  val: laboratory
  test: basketball
