"""Where configuration files of release 0.1 look for the callback that ends a sweep."""

from sgccca.experiment.study import StudySummary

__all__ = ["StudySummary"]
