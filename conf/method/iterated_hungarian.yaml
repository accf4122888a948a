# @package _global_
method:
  _target_: sgccca.methods.iterated_hungarian.IteratedHungarian
  gate: 2.5 # metres
  passes: 10 # at most; a scene stops when a pass changes nothing
