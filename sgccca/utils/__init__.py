"""Plumbing that knows nothing of cameras: files, devices, threads, signals and packed rows."""
