# @package _global_
# Its two limits are chosen on the validation split.
method:
  _target_: sgccca.methods.geometry_appearance.GeometryAppearance
