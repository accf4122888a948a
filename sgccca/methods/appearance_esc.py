"""Appearance with MessyTable's epipolar soft constraint (Cai et al. 2020)."""

import torch
from torch import Tensor

from sgccca.core.batch import Batch, Graph
from sgccca.core.recording import Recording
from sgccca.errors import require_between
from sgccca.geometry import projective
from sgccca.methods.scorer import PairScorer
from sgccca.ops import graphs
from sgccca.utils.segments import segment_max


class AppearanceEsc(PairScorer):
    """1 − (1 − w) · feature distance − w · epipolar distance, each scaled within its matrix.

    Args:
        epipolar_weight: w. Without features the epipolar term stands alone.
    """

    name = "appearance_esc"
    needs = frozenset({"projection"})

    def __init__(self, *, epipolar_weight: float = 0.5) -> None:
        super().__init__()
        require_between("method.epipolar_weight", epipolar_weight, 0.0, 1.0)
        self.epipolar_weight = epipolar_weight

    def features(self, recording: Recording) -> str:
        return "epipolar" if recording.embedding is None else f"{recording.encoder}+epipolar"

    def score(self, graph: Graph) -> Tensor:
        batch, pairs = graph.nodes, graph.edges
        distance = epipolar_distances(batch, pairs)
        matrix, size = graphs.matrix_index(batch, pairs)
        least = -segment_max(-distance, matrix, size)[matrix]
        epipolar = graphs.relative_to_matrix(batch, pairs, distance - least)
        if batch.embedding is None:
            return 1 - epipolar
        appearance = graphs.relative_feature_distances(batch, pairs)
        return 1 - torch.lerp(appearance, epipolar, self.epipolar_weight)


def epipolar_distances(batch: Batch, pairs: Tensor) -> Tensor:
    """[E] from each box's centre to the other's epipolar line, in image diagonals.

    It is the mean of both directions, so that the order of the cameras does not matter.
    """
    rig, camera = batch.rig, batch.camera
    centre = rig.undistort((batch.box[:, :2] + batch.box[:, 2:]) / 2, camera)
    pixel = projective.homogeneous(centre)
    fundamental = projective.fundamental(rig.projection[:, None], rig.projection[None])
    own, other = torch.cat([pairs, pairs.flip(0)], 1)
    line = (fundamental[camera[other], camera[own]] * pixel[other, None]).sum(2)
    pixels = (line * pixel[own]).sum(1).abs() / line[:, :2].norm(dim=1).clamp(min=1e-300)
    return (pixels / rig.size.norm(dim=1)[camera[own]]).view(2, -1).mean(0).float()
