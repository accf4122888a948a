"""SGC-CCA: "Cross-Camera Data Association via GNN for Supervised Graph Clustering"."""

from sgccca.methods.sgc.method import SGC

__all__ = ["SGC"]
