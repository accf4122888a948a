# @package _global_
method:
  _target_: examples.own_method.PairMlp
  width: 16
  threshold: 0.7

training:
  batch_size: 512 # pairs
  optimizer:
    _target_: torch.optim.Adam
    lr: 0.03

trainer:
  max_epochs: 10
