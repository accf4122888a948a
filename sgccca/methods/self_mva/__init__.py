"""Self-MVA (Chen et al. 2025): a rig's geometry, learnt from its synchronisation alone."""

from sgccca.methods.self_mva.method import SelfMva

__all__ = ["SelfMva"]
