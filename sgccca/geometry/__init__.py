"""Cameras and what they see: projection, lenses, the rig, and a box as an upright person."""
