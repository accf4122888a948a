# @package _global_
# SGC-CCA, with the paper's values.
method:
  _target_: sgccca.methods.sgc.SGC
  width: 48
  steps: 2 # of message passing
  layer: gcn # or gat
  head: projected # the authors' code; "literal" is Eq. 4 as printed
  dropout: 0.1
  levels: 3
  threshold: 0.2
  undo_overmerge: true
  backend: torch # or dgl

training:
  batch_size: 48 # graphs, of any level
  optimizer:
    _target_: torch.optim.Adam
    lr: 0.07
    weight_decay: 1e-4
    fused: true
  scheduler:
    _target_: torch.optim.lr_scheduler.OneCycleLR
    max_lr: ${training.optimizer.lr}
  monitor: clustering/val_v_measure

trainer:
  max_epochs: 200
