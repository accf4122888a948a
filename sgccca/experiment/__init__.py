"""Hydra runs of `train` and `evaluate`, alone and in sweeps."""
