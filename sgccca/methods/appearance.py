"""Appearance alone. With OSNet features this is the OSNet row of "Ranking vs. Assignment"."""

from torch import Tensor

from sgccca.core.batch import Graph
from sgccca.errors import require_choice
from sgccca.methods.scorer import PairScorer
from sgccca.ops.graphs import feature_distances, pair_products, relative_to_matrix


class Appearance(PairScorer):
    """The features' cosine, floored at 0; or, scaled by `matrix` as in Self-MVA, 1 - d / max d."""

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
        return 1 - relative_to_matrix(batch, pairs, feature_distances(batch, pairs))
