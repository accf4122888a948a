"""Whole scenes as training examples, with their identities and, if a method needs them, crops."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import Tensor

from sgccca.core.batch import Batch, Graph, Packed
from sgccca.core.recording import Recording
from sgccca.core.scenes import split_batch, to_batch
from sgccca.errors import InputError
from sgccca.video import load_crops

if TYPE_CHECKING:
    from sgccca.methods.base import Method

Augment = Callable[[Batch, Tensor], tuple[Batch, Tensor]]

_CROPS_AT_ONCE = 1024


class CropStore:
    """The crops of the given rows of each recording, cut once and numbered end to end.

    A video is slow to read in random order, and all crops may not fit in memory. So they lie in a
    temporary file that has no name and ends with the process.
    """

    def __init__(self, parts: Sequence[tuple[Recording, Tensor]], size: tuple[int, int]) -> None:
        shape = sum(len(rows) for _, rows in parts), 3, *size
        with tempfile.TemporaryFile() as file:
            for recording, rows in parts:
                for some in rows.split(_CROPS_AT_ONCE):
                    crops = load_crops(recording, some, size).contiguous().numpy()
                    try:
                        file.write(crops.data)
                        file.flush()
                    except OSError as error:
                        cause = f"the crops' {np.prod(shape) / 1e9:.1f} GB do not fit ({error})"
                        fix = "set TMPDIR to a folder with room"
                        raise InputError(cause, fix, tempfile.gettempdir()) from error
            self._crops = np.memmap(file, np.uint8, "r", shape=shape)

    def __getitem__(self, boxes: Tensor) -> Tensor:
        """[K, 3, H, W] RGB bytes, on the device of `boxes`."""
        return torch.tensor(self._crops[boxes.cpu().numpy()], device=boxes.device)


@dataclass(frozen=True, eq=False)
class SceneSampler(Packed):
    """A training set with one example for each scene that has a pair.

    `collate` gives `(graph, identity)`: what `forward` would get for those scenes, and their
    boxes' identities [N], or None if the method does not need "identity".
    """

    graph: Graph
    identity: Tensor | None
    scenes: Tensor
    crops: CropStore | None
    connect: Callable[[Batch], Graph]
    augment: Augment | None

    @classmethod
    def of(
        cls, method: "Method", training: Sequence[Recording], augment: Augment | None = None
    ) -> Self:
        """Scenes are connected once, or with `augment` in every step, after it has changed them.

        `augment(batch, identity)` returns both. Without labels, it gets the boxes' own numbers.
        """
        parts = [(recording, to_batch(recording)) for recording in training]
        graphs = [method.connect(some) for _, batch in parts for some in split_batch(batch)]
        graph = type(graphs[0]).concatenate(graphs)
        scenes = graph.edge_counts.nonzero().squeeze(1)
        if augment:  # `connect` may have changed the boxes' fields, and must not do so twice
            graph = Graph(Batch.concatenate([batch for _, batch in parts]), graph.edges[:, :0])
        labels = [r.identity[batch.row] for r, batch in parts if r.identity is not None]
        identity = torch.cat(labels) if len(labels) == len(parts) else None
        crops = None
        if "crops" in method.needs:
            crops = CropStore([(r, batch.row) for r, batch in parts], method.crop_size)
        return cls(graph, identity, scenes, crops, method.connect, augment)

    def __len__(self) -> int:
        return len(self.scenes)

    def collate(self, indices: Sequence[int]) -> tuple[Graph, Tensor | None]:
        scenes = self.scenes[list(indices)]
        graph, boxes = self.graph.take_scenes(scenes), self.graph.nodes.boxes_of(scenes)
        identity = boxes if self.identity is None else self.identity[boxes]
        if self.crops:
            graph = replace(graph, nodes=replace(graph.nodes, crops=self.crops[boxes]))
        if self.augment:
            batch, identity = self.augment(graph.nodes, identity)
            graph = self.connect(batch)
        return graph, None if self.identity is None else identity
