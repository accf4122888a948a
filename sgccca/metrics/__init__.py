"""The metric families, one file each, with what they are computed from and their intervals."""
