# The crowd of setup cmc with FairMOT's boxes and features, which CMC1 does not have.
name: cmc_fairmot
recordings:
  cmc2_fairmot:
    _target_: sgccca.io.cmc.cmc
    root: ${data.root}
    rig: CMC2-fairmot
split:
  _target_: sgccca.datamodules.in_time_order
  train: 0.5
  val: 0.1
  test: 0.4
