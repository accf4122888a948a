# A small room through a Faster R-CNN. It trains on three people, and tests on a crowd of ten.
name: cmc
recordings:
  cmc1:
    _target_: sgccca.io.cmc.cmc
    root: ${data.root}
    rig: CMC1-frcnn
  cmc2:
    _target_: sgccca.io.cmc.cmc
    root: ${data.root}
    rig: CMC2-frcnn
split:
  _target_: sgccca.datamodules.leave_one_out
  held_out: cmc2
  protocol: ${protocol}
