# The frames of terrace_video, with a real detector's boxes.
name: terrace_detr
recordings:
  terrace_detr:
    _target_: sgccca.io.terrace_video.terrace_detr
    root: ${data.root}
split:
  _target_: sgccca.datamodules.in_time_order
  train: 288
  val: 58
  test: 231
