"""Self-MVA (Chen et al. 2025): a rig's geometry, learnt from its synchronisation alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss, layer_norm

from sgccca.core.batch import Batch, Graph, Packed
from sgccca.core.recording import Recording
from sgccca.core.scenes import to_batch
from sgccca.errors import InputError, require_between
from sgccca.geometry.rig import Rig
from sgccca.methods.node_features import FourierFeatures
from sgccca.methods.scorer import PairScorer
from sgccca.migrations import accept_former_weights
from sgccca.ops import graphs
from sgccca.ops.matching import Matrices, hungarian
from sgccca.utils.segments import segment_mean, starts

_MARGIN = 1.0
_BLOCKS = 3


class SelfMva(PairScorer):
    """Embeds (box, camera) for one rig, with no identity and no calibration.

    Its main loss is max(0, D(view, simultaneous view) − D(view, view out of step) + 1), where D is
    the mean distance between the embeddings of the two views' Hungarian matches.

    It keeps its last epoch, so validation labels set only the matching threshold and the score at
    which linkage stops. Its training differs from the published one in four ways:

    - A step uses every pair of cameras at two instants, and not one triplet. That lets 30 epochs at
      a rate of 0.003 replace WILDTRACK's 1,200 at 0.0001.
    - The network is 96 wide; `width=256` gives the published 768.
    - The loss on boxes half-way between two people samples only `midpoints` of them.
    - It trains on the setup's boxes, which are mostly labelled ones. The paper uses a detector's.

    Args:
        cameras: The names of the rig's cameras.
        embedding_size: The length of the appearance features, if there are any.
        width: Of the embedding of each of two corners, and of the camera.
        length_scale: Of the corners' Fourier features, in units of the picture's longer side.
        appearance_weight: The share of feature distance in a pair's cost.
        least_shift, most_shift: How many frames out of step a negative view is.
        midpoints: How many boxes half-way between two people are drawn for each two views.
    """

    name = "self_mva"

    def __init__(
        self,
        *,
        cameras: Sequence[str] = (),
        embedding_size: int | None = None,
        width: int = 32,
        length_scale: float = 0.08,
        appearance_weight: float = 0.1,
        least_shift: int = 5,
        most_shift: int = 19,
        midpoints: int = 2,
    ) -> None:
        super().__init__()
        require_between("method.width", width, 2)
        require_between("method.length_scale", length_scale, 1e-4)
        require_between("method.appearance_weight", appearance_weight, 0.0, 1.0)
        require_between("method.least_shift", least_shift, 1, most_shift)
        require_between("method.midpoints", midpoints, 0)
        self.midpoints = midpoints
        self.cameras, self.shifts = tuple(cameras), (least_shift, most_shift)
        self.embedding_size = embedding_size if appearance_weight else None
        self.appearance_weight = appearance_weight if embedding_size else 0.0
        self.needs = frozenset({"one_rig", *["embedding"] * bool(self.embedding_size)})
        width -= width % 2  # sines and cosines come in pairs
        self.corner_embedding = FourierFeatures(width, length_scale)
        self.camera_embedding = nn.Embedding(len(cameras), width)
        self.blocks = nn.ModuleList(nn.Linear(3 * width, 3 * width) for _ in range(_BLOCKS))
        self.box_decoder = nn.Linear(3 * width, 4 * max(len(cameras), 1))
        accept_former_weights(self, SelfMva)

    @classmethod
    def settings_for(cls, recording: Recording) -> dict[str, Any]:
        return {"cameras": list(recording.rig.names), "embedding_size": recording.embedding_size}

    def check_inputs(self, recording: Recording) -> None:
        super().check_inputs(recording)
        if recording.rig.names != self.cameras:
            raise InputError(
                f"this {self.name} model is for the cameras {list(self.cameras)}",
                f"train one on these cameras with setup=rig method={self.name}",
                recording.name,
            )

    def score(self, graph: Graph) -> Tensor:
        batch, pairs = graph.nodes, graph.edges
        code = self._encode(_unit_boxes(batch), batch.camera)
        return 1 - self._cost(batch, pairs, _distances(batch, code, pairs))

    def examples(self, training: Sequence[Recording]) -> "_ShiftedScenes":
        (batch,), (least, most) = map(to_batch, training), self.shifts
        later, scenes = torch.arange(least, most + 1), torch.arange(batch.num_scenes)
        in_reach = (scenes >= least) | (scenes + least < len(scenes))
        two_views = torch.isin(scenes, batch.scene[batch.slot > 0])
        return _ShiftedScenes(batch, torch.cat([-later, later]), scenes[in_reach & two_views])

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        """Every two cameras of both instants give a triplet, so that each code is used often."""
        box, camera = _unit_boxes(batch), batch.camera % len(self.cameras)
        code = self._encode(box, camera)
        pairs = graphs.cross_camera_pairs(batch)
        distance = _distances(batch, code, pairs)
        matrices = Matrices.between_views(batch.scene, batch.view, pairs)
        matched = hungarian(matrices, -self._cost(batch, pairs, distance.detach()))
        matches = pairs[:, matched]

        # The box half-way between two people should match too. A few are drawn per matrix.
        matrix, order = matrices.matrix[matched].sort(stable=True)
        size = torch.bincount(matrix).repeat_interleave(self.midpoints)
        first = starts(torch.bincount(matrix)).repeat_interleave(self.midpoints)
        drawn = first + (torch.rand(2, len(size), device=box.device) * size).long()
        one, another = matches[:, order[drawn]].unbind(1)
        midway = self._encode((box[one] + box[another]) / 2, camera[one])

        own = torch.arange(len(batch), device=box.device), camera
        centre, extent = self.box_decoder(code).view(len(batch), -1, 4)[own].chunk(2, 1)
        decoded = torch.cat([centre - extent.sigmoid() / 2, centre + extent.sigmoid() / 2], 1)
        return {
            "synchronisation": _triplet_loss(batch, matches, distance[matched]),
            "pairwise": _triplet_loss(batch, one, (midway[0] - midway[1]).norm(dim=1)),
            "reprojection": l1_loss(decoded, box),
        }

    def _encode(self, box: Tensor, camera: Tensor) -> Tensor:
        """[..., 3 · width] from the two corners and the camera's embedding."""
        corners = self.corner_embedding(box.unflatten(-1, (2, 2)))
        waves = corners.flatten(-2) * (corners.shape[-1] / 2) ** 0.5  # plain sines and cosines
        code = torch.cat([waves, self.camera_embedding(camera)], -1)
        for block in self.blocks:
            code = layer_norm(code + block(code), code.shape[-1:]).relu()
        return code.to(box.dtype)

    def _cost(self, batch: Batch, pairs: Tensor, distance: Tensor) -> Tensor:
        """[E] geometric and appearance distance, each over its matrix's largest, blended."""
        cost = graphs.relative_to_matrix(batch, pairs, distance)
        if not self.appearance_weight:
            return cost
        return cost.lerp(graphs.relative_feature_distances(batch, pairs), self.appearance_weight)


def _distances(batch: Batch, code: Tensor, pairs: Tensor) -> Tensor:
    squares = code.square().sum(1)[pairs].sum(0)
    return (squares - 2 * graphs.pair_products(batch, code, pairs)).clamp(min=1e-6).sqrt()


def _triplet_loss(batch: Batch, matches: Tensor, distance: Tensor) -> Tensor:
    """Two views lie as far apart as their matches do on average; in step they should be nearer."""
    views = len(batch.rig)
    anchor, other = batch.camera[torch.cat([matches, matches.flip(0)], 1)]
    cell = (batch.scene[matches[0]].repeat(2) * views + anchor) * views + other
    cells = batch.num_scenes * views * views
    apart = segment_mean(distance.repeat(2), cell, cells).view(-1, views, views)
    seen = torch.bincount(cell, minlength=cells).view(-1, views, views) > 0

    # Rolling by half the doubled rig puts each view's out-of-step twin in its place.
    shifted = torch.arange(views, device=cell.device) >= views // 2
    triplets = seen & seen.roll(views // 2, 2) & (shifted[:, None] == shifted)
    hinge = (apart - apart.roll(views // 2, 2) + _MARGIN).relu()
    return (hinge * triplets).sum() / triplets.sum().clamp(min=1)


def _unit_boxes(batch: Batch) -> Tensor:
    """[N, 4] in units of the picture's longer side."""
    return batch.box / batch.rig.size.amax(1).float()[batch.camera, None]


@dataclass(frozen=True, eq=False)
class _ShiftedScenes(Packed):
    """One example per scene; its shift in time is drawn anew each time."""

    batch: Batch
    shifts: Tensor  # [S] scenes
    scenes: Tensor  # those with two views and a scene within reach

    def __len__(self) -> int:
        return len(self.scenes)

    def collate(self, indices: Sequence[int]) -> Batch:
        """Scenes on a doubled rig, whose second set of cameras shows the shifted instant."""
        now = self.scenes[list(indices)]
        then = now[:, None] + self.shifts
        inside = (then >= 0) & (then < self.batch.num_scenes)
        then = then.gather(1, torch.multinomial(inside.float(), 1))
        both = self.batch.take_scenes(torch.cat([now[:, None], then], 1).flatten())
        return replace(
            both,
            rig=Rig.concatenate([both.rig, both.rig]),
            frame=both.frame[::2],
            scene=both.scene // 2,
            camera=both.camera + len(both.rig) * (both.scene % 2),
        )
