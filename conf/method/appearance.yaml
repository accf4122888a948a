# @package _global_
method:
  _target_: sgccca.methods.appearance.Appearance
  scaling: cosine # or matrix: 1 - distance / the largest of its matrix, as in Self-MVA
