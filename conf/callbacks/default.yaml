# Switch one off with null: callbacks.stress=null.
metrics:
  _target_: sgccca.lightning_modules.callbacks.MetricsLogger
  families: ${metrics}
  protocol: ${pair_protocol}

intervals:
  _target_: sgccca.lightning_modules.callbacks.Intervals
  blocks: null # the root of the number of test scenes, up to 20

stress: # as in sgccca.stress.settings.Settings
  _target_: sgccca.lightning_modules.callbacks.StressTest
  protocol: ${pair_protocol}
  transform: sinkhorn # or row_minmax, row_softmax, row_column_softmax
  dustbin: true
  tau: 0.015
  gamma: 0.6
  learn: [tau, gamma]
  losses: [rank, drift]
  grid: false
  iterations: 20
  steps: 50
  learning_rate: 0.03
  eta: 0.05
  fit_pairs: 500000
  sweep_pairs: 50000 # the temperature sweep takes evenly spaced scenes; null takes all
  ablations: false

answers: # for the failure cases of sgccca report
  _target_: sgccca.lightning_modules.callbacks.SaveAnswers

scores:
  _target_: sgccca.lightning_modules.callbacks.SaveScores
  enabled: ${save_scores}

curves:
  _target_: sgccca.lightning_modules.callbacks.TrainingCurves
  points: 500 # steps of a run whose losses are logged
  validation_batches: 4 # for the validation loss

wandb:
  _target_: sgccca.lightning_modules.callbacks.WandbRecords
  checkpoint: true # best.ckpt as an artifact
  worst_scenes: 20
