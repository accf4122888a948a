"""SGC-CCA: supervised graph clustering, level by level."""

from sgccca.methods.sgc.method import SGC

__all__ = ["SGC"]
