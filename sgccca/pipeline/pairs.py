"""The pair scores that `associate` writes beside its table, with ids where the input has them."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from sgccca.core.batch import Association, Batch
from sgccca.core.recording import Recording
from sgccca.core.scenes import to_batch
from sgccca.io.own_rig.boxes import number_identities, read_identities
from sgccca.io.scores.writer import WritePairs
from sgccca.io.tables import Table
from sgccca.ops.graphs import cross_camera_pairs
from sgccca.utils.segments import segment_sum

_MOST_BOXES_FOR_WHOLE_MATRICES = 1_000


class PairFile:
    def __init__(self, write: WritePairs) -> None:
        self._write = write
        self._ids: dict[str, int] = {}
        self._identities = np.arange(0)

    def register_ids(self, table: Table) -> list[int]:
        """A number for each row's id, to be handed back to `write`."""
        return [self._ids.setdefault(name, len(self._ids)) for name in read_identities(table)]

    def begin(self, recording: Recording) -> None:
        """Write the header, once all ids are registered."""
        self._identities = number_identities(np.array(list(self._ids), dtype=object))
        none = torch.arange(0)
        self._write(to_batch(recording.take(none)), Association(none.view(2, 0), none, none))

    def write(
        self, batch: Batch, association: Association, records: np.ndarray, wanted: np.ndarray
    ) -> None:
        """The pairs of the `wanted` scenes. `records` has each box's `row` and `id`."""
        pairs, affinity = _whole_matrices(batch, association)
        kept = torch.from_numpy(wanted)[batch.scene[pairs[0]]]
        self._write(
            replace(batch, row=torch.tensor(records["row"].tolist())),
            Association(pairs[:, kept], affinity[kept], association.cluster),
            torch.from_numpy(self._identities[records["id"]]) if any(self._ids) else None,
        )


def _whole_matrices(batch: Batch, association: Association) -> tuple[Tensor, Tensor]:
    """Pairs and scores, with a 0 for each pair that the method left out, except in crowds."""
    small = batch.scene_sizes[batch.scene] <= _MOST_BOXES_FOR_WHOLE_MATRICES
    first, second = torch.cat([association.pairs, cross_camera_pairs(batch, small)], 1)
    key, place = (first * len(batch) + second).unique(return_inverse=True)
    affinity = segment_sum(association.affinity, place[: len(association.affinity)], len(key))
    return torch.stack([key // len(batch), key % len(batch)]), affinity
