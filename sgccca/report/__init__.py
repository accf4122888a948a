"""Self-contained HTML pages: they open from a file, and load nothing else."""
