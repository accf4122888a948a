"""Every method on every set that it can run on, and the tables of docs/results.md."""
