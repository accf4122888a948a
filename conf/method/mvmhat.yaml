# @package _global_
# MvMHAT's losses on a head over frozen features. To train the encoder itself, as the paper does:
#   method.encoder=hf:microsoft/resnet-50 training.batch_size=1 training.optimizer.lr=1e-5
method:
  _target_: sgccca.methods.mvmhat.MvMHAT
  encoder: null
  hidden: 512
  dropout: 0.3 # of the frozen features
  cameras: 4 # in one clip
  decoding: linkage # or paper

training:
  batch_size: 8 # clips of two instants
  optimizer:
    _target_: torch.optim.Adam
    lr: 1e-3
    fused: true
  monitor: clustering/val_v_measure

trainer:
  max_epochs: 30
