defaults:
  - /recordings: epfl
  - _self_

name: S3
split:
  _target_: sgccca.datamodules.leave_one_out
  held_out: laboratory
  protocol: ${protocol}
  validation: spread # over each training environment; or last_tenth
