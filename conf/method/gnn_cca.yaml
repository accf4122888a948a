# @package _global_
method:
  _target_: sgccca.methods.gnn_cca.GnnCca
  steps: 4 # of message passing, with shared weights

training:
  batch_size: 64 # scenes
  optimizer:
    _target_: torch.optim.SGD
    lr: 0.01
    momentum: 0.9
    weight_decay: 1e-4
  scheduler:
    _target_: sgccca.lightning_modules.schedules.warm_up
    share: 0.0333 # 5 epochs of 150
  monitor: clustering/val_v_measure

trainer:
  max_epochs: 150
  gradient_clip_val: 1.0 # summed messages give occasional huge gradients
