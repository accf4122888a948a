"""Appearance alone. With OSNet features this is the OSNet row of "Ranking vs. Assignment"."""

from torch import Tensor

from sgccca.core.batch import Graph
from sgccca.errors import require_choice
from sgccca.methods.scorer import PairScorer
from sgccca.ops.graphs import pair_products, relative_feature_distances


class Appearance(PairScorer):
    """Scores two boxes by their unit features f and g.

    Args:
        scaling: "cosine" gives max(f · g, 0). "matrix" gives 1 − |f − g| / the largest such
            distance between those two views, as Self-MVA (Chen et al. 2025) does.
    """

    name = "appearance"
    needs = frozenset({"embedding"})

    def __init__(self, *, scaling: str = "cosine") -> None:
        super().__init__()
        require_choice("method.scaling", scaling, ("cosine", "matrix"))
        self.scaling = scaling

    def score(self, graph: Graph) -> Tensor:
        batch, pairs = graph.nodes, graph.edges
        assert batch.embedding is not None
        if self.scaling == "cosine":
            return pair_products(batch, batch.embedding, pairs).clamp(0, 1)
        return 1 - relative_feature_distances(batch, pairs)
