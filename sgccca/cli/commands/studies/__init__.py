"""The commands that work on the results of many runs."""
