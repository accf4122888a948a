"""Timings beside their baselines: `python -m benchmarks [TOPIC ...]`."""
