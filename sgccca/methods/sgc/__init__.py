"""SGC-CCA: supervised graph clustering, level by level."""

from sgccca.methods.sgc.method import SGC
from sgccca.methods.sgc.plus import SGCPlus

__all__ = ["SGC", "SGCPlus"]
