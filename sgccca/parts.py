"""Building blocks for a method of your own. All work on whole batches, on any device."""

from sgccca.core.scenes import group_places
from sgccca.methods.node_features import FourierFeatures
from sgccca.methods.sampling import SceneSampler
from sgccca.methods.scorer import PairScorer, linkage
from sgccca.ops.augmentation import drop_boxes, jitter_boxes, move_ground
from sgccca.ops.graphs import link_loss, link_targets, pair_distances, pair_products
from sgccca.ops.padding import Padding
from sgccca.ops.sinkhorn import sinkhorn
from sgccca.video import load_crops

__all__ = [
    "FourierFeatures",
    "Padding",
    "PairScorer",
    "SceneSampler",
    "drop_boxes",
    "group_places",
    "jitter_boxes",
    "link_loss",
    "link_targets",
    "linkage",
    "load_crops",
    "move_ground",
    "pair_distances",
    "pair_products",
    "sinkhorn",
]
