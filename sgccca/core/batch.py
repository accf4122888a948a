"""What a method takes and gives: scenes packed end to end, with their pairs listed.

Shapes: B scenes, N boxes, E pairs. A scene is one instant of one rig.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from sgccca.core.dgl_bridge import to_dgl
from sgccca.geometry.rig import Rig
from sgccca.utils.segments import ranges, run_index, segment_sum, starts

if TYPE_CHECKING:
    from dgl import DGLGraph


@dataclass(frozen=True, eq=False)
class Packed:
    """A frozen record of tensors that moves between devices as one."""

    def to(self, device: torch.device | str, **_: Any) -> Self:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{k: v.to(device) for k, v in values.items() if hasattr(v, "to")})


@dataclass(frozen=True, eq=False)
class Batch(Packed):
    """The N boxes of B scenes, sorted by scene, camera and place in the picture.

    It is all that a method sees, and it holds no identities. `to_batch` makes one from a
    `Recording`; a field that the recording lacks is None.

    >>> from sgccca import to_batch
    >>> from sgccca.simulate import simulate
    >>> batch = to_batch(simulate(seed=0, frames=5))
    >>> batch.take_scenes(torch.tensor([3, 4])).frame.tolist()
    [3, 4]
    """

    rig: Rig  # the cameras of all its scenes
    frame: Tensor  # [B]
    row: Tensor  # [N] in the recording's table
    scene: Tensor  # [N] into `frame`
    camera: Tensor  # [N] into `rig`
    box: Tensor  # [N, 4] xyxy pixels
    ground: Tensor | None = None  # [N, 2] metres from the rig's origin; NaN above the horizon
    embedding: Tensor | None = None  # [N, D] unit length
    crops: Tensor | None = None  # [N, 3, H, W]; loaded per step, for methods that need them
    time: Tensor | None = None  # [N] float64 seconds
    score: Tensor | None = None  # [N] the detector's
    local_id: Tensor | None = None  # [N] from the camera's own tracker; negative if it gave none

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """One batch of all the scenes, over the joined rigs. `row` keeps its meaning per scene."""
        scene, camera, scenes, cameras = [], [], 0, 0
        for batch in batches:
            scene.append(batch.scene + scenes)
            camera.append(batch.camera + cameras)
            scenes, cameras = scenes + batch.num_scenes, cameras + len(batch.rig)
        columns = {name: [getattr(b, name) for b in batches] for name in ("frame", *_PER_BOX)}
        columns |= {"scene": scene, "camera": camera}
        return cls(
            rig=Rig.concatenate([batch.rig for batch in batches]),
            **{k: torch.cat(v) for k, v in columns.items() if all(t is not None for t in v)},
        )

    def __len__(self) -> int:
        return self.scene.shape[0]

    @property
    def num_scenes(self) -> int:
        """B, the number of instants."""
        return self.frame.shape[0]

    @cached_property
    def scene_sizes(self) -> Tensor:
        """[B] boxes in each scene."""
        return segment_sum(torch.ones_like(self.scene), self.scene, self.num_scenes)

    @cached_property
    def view(self) -> Tensor:
        """[N] numbers the pictures: boxes share a view if one camera saw them at one instant."""
        return run_index(self.scene, self.camera)

    @cached_property
    def slot(self) -> Tensor:
        """[N] numbers the views within each scene, from 0."""
        return self.view - self.view[starts(self.scene_sizes)[self.scene]]

    @cached_property
    def num_views(self) -> int:
        """The number of pictures that have a box."""
        return int(self.view[-1]) + 1 if len(self) else 0

    @cached_property
    def num_slots(self) -> int:
        """The most views that any scene has."""
        return int(self.slot.max()) + 1 if len(self) else 0

    @property
    def located(self) -> Tensor:
        """[N] whether the box has a ground position."""
        if self.ground is None:
            return torch.zeros_like(self.scene, dtype=torch.bool)
        return self.ground.isfinite().all(1)

    def boxes_of(self, scenes: Tensor) -> Tensor:
        """The indices of the given scenes' boxes, in the order that `take_scenes` gives them."""
        return ranges(starts(self.scene_sizes)[scenes], self.scene_sizes[scenes])[1]

    def take_scenes(self, scenes: Tensor) -> Self:
        """The given scenes, in the given order; they may repeat."""
        return replace(
            self._at(self.boxes_of(scenes)),
            frame=self.frame[scenes],
            scene=torch.repeat_interleave(self.scene_sizes[scenes]),
        )

    def take_boxes(self, boxes: Tensor) -> Self:
        """The same scenes with only these boxes, given as a mask or as rising indices."""
        return self._at(torch.arange(len(self), device=self.scene.device)[boxes])

    def _at(self, boxes: Tensor) -> Self:
        """For indices alone, at a cost that does not grow with the boxes left out."""
        columns = {name: getattr(self, name) for name in _PER_BOX}
        taken = {k: v.index_select(0, boxes) for k, v in columns.items() if v is not None}
        return replace(self, **taken)


_PER_BOX = [field.name for field in fields(Batch) if field.name not in ("rig", "frame")]


@dataclass(frozen=True, eq=False)
class Graph(Packed):
    """A batch with the E pairs that a method will look at, as `Method.connect` lists them.

    It depends on no weight and no label, so a run builds it once and uses it in every epoch.
    """

    nodes: Batch
    edges: Tensor  # [2, E] source and target, scene by scene
    edge_features: Tensor | None = None  # [E, ...] whatever the method measured while connecting

    @classmethod
    def concatenate(cls, graphs: Sequence[Self]) -> Self:
        """One graph of all the scenes, as `Batch.concatenate` joins them."""
        first_box = accumulate((len(graph.nodes) for graph in graphs), initial=0)
        features = [graph.edge_features for graph in graphs if graph.edge_features is not None]
        return cls(
            Batch.concatenate([graph.nodes for graph in graphs]),
            torch.cat([g.edges + first for g, first in zip(graphs, first_box, strict=False)], 1),
            torch.cat(features) if features else None,
        )

    @cached_property
    def edge_counts(self) -> Tensor:
        """[B] edges in each scene."""
        return torch.bincount(self.nodes.scene[self.edges[0]], minlength=self.nodes.num_scenes)

    def take_scenes(self, scenes: Tensor) -> Self:
        """The given scenes, in the given order; they may repeat."""
        nodes = self.nodes.take_scenes(scenes)
        owner, edge = ranges(starts(self.edge_counts)[scenes], self.edge_counts[scenes])
        shift = starts(nodes.scene_sizes) - starts(self.nodes.scene_sizes)[scenes]
        features = None if self.edge_features is None else self.edge_features[edge]
        return type(self)(nodes, self.edges[:, edge] + shift[owner], features)

    def to_dgl(self) -> "DGLGraph":
        """A batched DGL graph, one component graph per scene, with the boxes' fields as `ndata`."""
        columns = {name: getattr(self.nodes, name) for name in _PER_BOX}
        return to_dgl(
            self.edges,
            self.nodes.scene_sizes,
            node_data={name: value for name, value in columns.items() if value is not None},
            edge_data={} if self.edge_features is None else {"features": self.edge_features},
        )


@dataclass(frozen=True, eq=False)
class Association(Packed):
    """A method's answer for a `Batch`: scores for E pairs, and a cluster for each of the N boxes.

    Ranking and assignment metrics read the pairs, and clustering metrics the clusters. A pair that
    is not listed scores 0 and never matches.
    """

    pairs: Tensor  # [2, E] boxes of different cameras; each pair once, the lower index first
    affinity: Tensor  # [E] from 0 to 1
    cluster: Tensor  # [N] from 0 to N - 1; equal = same person, and never equal across scenes
    confidence: Tensor | None = None  # [N] probability that the box's group is exactly right
    position: Tensor | None = None  # [N, 2] metres from the origin, from all the person's views
    covariance: Tensor | None = None  # [N, 2, 2] square metres
