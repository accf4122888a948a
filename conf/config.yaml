# Shared by train.py and evaluate.py. Override anything on the command line: setup=S1 seed=1.
defaults:
  - _self_
  - setup: sim
  - trainer: default
  - logger: default
  - metrics: default
  - callbacks: default
  - tracker: default
  - method: sgc
  - override hydra/job_logging: none

seed: 0
protocol: held_out # for S1 to S3; "paper" selects the model on the test environment
encoder: null # onnx:FILE, resnet50_fc256:FILE, hf:MODEL, or a _target_ that builds a module
pair_protocol: val_to_test # or test_to_test: thresholds and the stress test see the test labels
save_scores: false # also write each split's pair scores and boxes, for sgccca score and stress
compile: auto # the training step: a CUDA graph on a GPU; or false, or a backend of torch.compile
checkpoint: null # evaluate tests it; train starts from its weights
output_dir: outputs/${now:%Y%m%d-%H%M%S-%f} # name a killed run's folder to resume it

data:
  root: null # else $SGCCCA_DATA, ./data, ../shared/data, or the cache folder
  rig: null # the folder for setup=rig
  calibration: given # or self: recovered from unlabelled boxes, as by sgccca calibrate
  labels: null # as given; or pseudo: train and validate on the tracker's confident answers
  least_confidence: null # of a pseudo-label; null is 0.8

# Faults of the test split alone, for robustness curves: -m perturb.jitter=0,0.02,0.05,0.1.
perturb:
  jitter: null # of each box, as a share of its height
  missed_boxes: null # the share that is lost
  false_boxes: null # added for each box
  dropped_cameras: null # how many
  calibration_error: null # degrees by which each camera is turned
  seed: null # of the faults; null is 0

# Each trainable method's file fills these in.
training:
  batch_size: 1
  optimizer: null
  scheduler: null
  monitor: clustering/val_v_measure # selects best.ckpt and is a sweep's objective; null keeps the last epoch
  mode: max

hydra:
  output_subdir: null
  run:
    dir: ${output_dir}
  sweep:
    dir: ${output_dir}
    subdir: ${hydra.job.num}-${setup.name}-${hydra:runtime.choices.method}-seed${seed}
  callbacks:
    study:
      _target_: sgccca.experiment.study.StudySummary
