"""MvMHAT (Gan et al. 2021): appearance features taught by cycles of matches, with no labels.

A match from one picture to another and back must return to where it began (symmetry), also by
way of a third picture (transitivity). The paper's tracker is left out.
"""

from sgccca.methods.mvmhat.method import MvMHAT

__all__ = ["MvMHAT"]
