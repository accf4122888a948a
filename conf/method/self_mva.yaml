# @package _global_
# Narrower and faster to train than the published model.
method:
  _target_: sgccca.methods.self_mva.SelfMva
  width: 32 # of each corner's code and of the camera token; published: 256
  length_scale: 0.08 # of the corners' codes, in longer picture sides
  appearance_weight: 0.1 # where there are features; 0 ignores them
  least_shift: 5 # frames
  most_shift: 19
  midpoints: 2 # half-way boxes drawn for each pair of views

training:
  batch_size: 2 # frames
  optimizer:
    _target_: torch.optim.Adam
    lr: 0.003
    fused: true
  scheduler:
    _target_: sgccca.lightning_modules.schedules.step_down
    share: 0.75
    factor: 0.1
  monitor: null # the last epoch is kept, so that no label chooses the weights

trainer:
  max_epochs: 30
  check_val_every_n_epoch: 5
