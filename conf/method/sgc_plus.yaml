# @package _global_
# SGC-CCA with this project's additions. The first four keys switch them.
method:
  _target_: sgccca.methods.sgc.SGCPlus
  rays: true # the geometry of two boxes' rays, on each edge
  neighbours: 2 # in every other camera; the paper has 1
  exclusive: true # no two boxes of a camera in a cluster
  augment: true # the boxes and the ground frame of the training scenes
  width: 48
  steps: 2 # of message passing
  layer: gcn # or gat
  dropout: 0.1
  levels: 3
  threshold: 0.3
  backend: torch # or dgl

training:
  batch_size: 48 # graphs, of any level
  optimizer:
    _target_: torch.optim.Adam
    lr: 0.02
    weight_decay: 1e-5
    fused: true
  scheduler:
    _target_: torch.optim.lr_scheduler.OneCycleLR
    max_lr: ${training.optimizer.lr}
  monitor: clustering/val_v_measure

trainer:
  max_epochs: 5
