# Simulated rigs, so that a first run needs no download. Each split has rigs of its own.
name: sim
recordings:
  _target_: sgccca.datamodules.simulated_rigs
  rigs: { train: 20, val: 4, test: 8 }
  frames: 60
  seed: 0 # of the data; the run's seed changes only the training
split:
  _target_: sgccca.datamodules.by_name
  train: train-*
  val: val-*
  test: test-*
