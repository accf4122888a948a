# @package _global_
method:
  _target_: sgccca.methods.appearance_esc.AppearanceEsc
  epipolar_weight: 0.5 # against appearance; without features the epipolar term stands alone
