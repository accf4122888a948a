"""Files in and out: the public data sets, users' rigs, tables, pair scores and runs' results."""
