"""Any method's answers as files: pair scores, and tables of clusters."""
