# @package _global_
method:
  _target_: sgccca.methods.distance.Distance
  limit: 1.5 # metres
