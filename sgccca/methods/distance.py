"""The simplest baseline: people who stand in one place are one person."""

from sgccca.core.batch import Association, Graph
from sgccca.errors import require_between
from sgccca.methods.base import Method
from sgccca.ops.graphs import pair_distances, relative_to_matrix
from sgccca.ops.linkage import agglomerate


class Distance(Method):
    """Average linkage on ground distance d, one box per camera. Pairs score 1 − d / max d.

    The scaling by a matrix's largest distance is Self-MVA's. It gives the only entry of a 1 × 1
    matrix the score 0, which costs ranking and assignment on nearly empty scenes.

    Args:
        limit: Clusters merge while their boxes are on average less than so many metres apart.
    """

    name = "distance"
    needs = frozenset({"homography"})

    def __init__(self, *, limit: float = 1.5) -> None:
        super().__init__()
        require_between("method.limit", limit, 0.0)
        self.limit = limit

    def forward(self, graph: Graph) -> Association:
        batch, pairs = graph.nodes, graph.edges
        assert batch.ground is not None
        distance = pair_distances(batch.ground, pairs)
        cluster = agglomerate(batch, pairs, self.limit - distance, average=True)
        return Association(pairs, 1 - relative_to_matrix(batch, pairs, distance), cluster)
