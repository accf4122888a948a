"""Readers: each turns files into a `Recording`."""
