name: terrace_video
recordings:
  terrace_video:
    _target_: sgccca.io.terrace_video.terrace_video
    root: ${data.root}
split:
  _target_: sgccca.datamodules.in_time_order
  train: 288
  val: 58
  test: 231
