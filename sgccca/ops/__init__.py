"""Batched building blocks of the methods and metrics, on any device."""
