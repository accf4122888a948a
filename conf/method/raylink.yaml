# @package _global_
# RayLink. It is evaluated with its shipped weights; training fine-tunes them.
method:
  _target_: sgccca.methods.raylink.RayLink
  shipped_weights: true # false starts from random weights
  appearance: true # fuse features in, where the recording has them
  trust: 0.2 # the weight of appearance; up to 1 for a strong encoder or noisy boxes
  rounds: 3

training:
  batch_size: 16 # scenes
  optimizer:
    _target_: torch.optim.Adam
    lr: 1e-3
    fused: true
  scheduler:
    _target_: torch.optim.lr_scheduler.OneCycleLR
    max_lr: ${training.optimizer.lr}
  monitor: clustering/val_ari

trainer:
  max_epochs: 10
