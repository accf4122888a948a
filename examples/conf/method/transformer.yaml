# @package _global_
method:
  _target_: examples.transformer.SceneTransformer
  width: 32
  layers: 2
  jitter: 0.03

training:
  batch_size: 16 # scenes
  optimizer:
    _target_: torch.optim.Adam
    lr: 0.003

trainer:
  max_epochs: 5
