"""Writes pair scores in the format that `sgccca score` and `sgccca stress` read."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa
import torch
from torch import Tensor

from sgccca.core.batch import Association, Batch
from sgccca.io.own_rig.labels import LABELLED
from sgccca.io.tables import table_writer


class WritePairs(Protocol):
    def __call__(
        self,
        batch: Batch,
        association: Association,
        identity: Tensor | None = None,
        labelled: Tensor | None = None,
    ) -> None: ...


@contextmanager
def pair_writer(path: Path, inputs: Iterable[Path] = ()) -> Iterator[WritePairs]:
    """Yield a function that appends a batch's listed pairs, to be called at least once.

    `row_a` and `row_b` are the batch's `row`. Without an `identity` [N] the ids stay empty.
    `labelled` [N] adds the column of that name.
    """
    with table_writer(path, inputs) as write_rows:

        def write(
            batch: Batch,
            association: Association,
            identity: Tensor | None = None,
            labelled: Tensor | None = None,
        ) -> None:
            first, second = association.pairs
            a, b = _boxes(batch, identity, first), _boxes(batch, identity, second)
            cells = {"frame": a["frame"], "camera_a": a["camera"], "id_a": a["id"]}
            cells |= {"camera_b": b["camera"], "id_b": b["id"]}
            cells |= {"score": _array(association.affinity.double())}  # reads back exactly
            cells |= {"row_a": _array(batch.row[first]), "row_b": _array(batch.row[second])}
            if labelled is not None:
                cells[LABELLED] = _array(labelled[association.pairs].all(0).byte())
            write_rows(pa.table(cells))

        yield write


def save_split(
    pairs: Path, detections: Path, results: Sequence[tuple[Batch, Association, Tensor]]
) -> None:
    """Write a split's pair scores, and its boxes with their identities and clusters.

    A recording whose frames would run into the previous one's has them shifted past it.
    """
    rows, shift, last_frame = 0, 0, None
    results = [step for step in results if len(step[0])]
    # A frame of false boxes alone would read back as not labelled.
    stated = any(len(b.scene[ids >= 0].unique()) < b.num_scenes for b, _, ids in results)
    with table_writer(detections) as write_boxes, pair_writer(pairs) as write_pairs:
        for batch, association, identity in results:
            if last_frame is not None and int(batch.frame[0]) + shift <= last_frame:
                shift = last_frame + 1 - int(batch.frame[0])
            every_box = torch.arange(len(batch), device=batch.row.device)
            renumbered = replace(batch, frame=batch.frame + shift, row=rows + every_box)
            labelled = torch.ones_like(identity, dtype=torch.bool) if stated else None
            write_pairs(renumbered, association, identity, labelled)
            boxes = _boxes(renumbered, identity, every_box)
            if labelled is not None:
                boxes[LABELLED] = _array(labelled.byte())
            write_boxes(pa.table(boxes | {"cluster": _array(association.cluster)}))
            rows, last_frame = rows + len(batch), int(renumbered.frame[-1])
        write_boxes.finish()


def _boxes(batch: Batch, identity: Tensor | None, index: Tensor) -> dict[str, Any]:
    return {
        "frame": _array(batch.frame[batch.scene[index]]),
        "camera": pa.array(batch.rig.names, pa.string()).take(_array(batch.camera[index])),
        "id": pa.nulls(len(index), pa.int64()) if identity is None else _array(identity[index]),
    }


def _array(values: Tensor) -> Any:
    return pa.array(values.detach().cpu().numpy())
