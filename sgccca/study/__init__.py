"""What many runs say together: their groups of seeds, selection, and significance."""
