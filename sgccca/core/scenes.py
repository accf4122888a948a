"""From a recording's rows to batches of scenes."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor
from torch.nn.functional import normalize

from sgccca.core.batch import Association, Batch
from sgccca.core.recording import BOX_COLUMNS, OPTIONAL_FIELDS, REQUIRED_FIELDS, Recording
from sgccca.core.upright import upright_boxes, upright_rig
from sgccca.errors import warn
from sgccca.geometry.projective import foot_points
from sgccca.geometry.rig import Rig
from sgccca.utils.segments import segment_sum

PAIRS_PER_BATCH = 250_000  # keeps a batch's working set near the processor's cache
_FEW_BOXES = 1_000  # below this, NumPy sorts faster than Arrow can start


def to_batch(recording: Recording) -> Batch:
    """Every frame of a recording as a scene of one `Batch`.

    Boxes are sorted by what they show, so the order of the rows cannot reach a method.
    `Batch.row` leads back to them.

    >>> from sgccca.simulate import simulate
    >>> to_batch(simulate(seed=0, frames=5, cameras=3)).num_scenes
    5
    """
    return pack(recording.rig, recording.fields(), recording.embedding)


def pack(
    rig: Rig, fields: Mapping[str, np.ndarray], embedding: Tensor | None, locate: bool = True
) -> Batch:
    """Detections, given field by field, as a batch. `locate` asks for `Batch.ground`."""
    keys = {name: fields[name] for name in (*REQUIRED_FIELDS, "score") if name in fields}
    if len(fields["frame"]) < _FEW_BOXES:
        order = np.lexsort(list(keys.values())[::-1])
    else:
        by_key = [(name, "ascending") for name in keys]
        order = pc.sort_indices(pa.table(keys), by_key).to_numpy().astype(np.int64)
    frames, x, y, w, h = (fields[name][order] for name in ("frame", *BOX_COLUMNS))
    frame, scene = torch.from_numpy(frames).unique_consecutive(return_inverse=True)
    row, camera = torch.from_numpy(order), torch.from_numpy(fields["camera"][order])
    corners = np.stack([x, y, x + w, y + h], 1)
    if rig.turns.any():
        rig, corners = upright_rig(rig), upright_boxes(rig, corners, camera.numpy())
    box = torch.from_numpy(corners)
    located = locate and rig.has_homography.any()
    ground = rig.to_ground(foot_points(box), camera).float() if located else None
    embedding = None if embedding is None else normalize(embedding[row].float())
    optional = {k: torch.from_numpy(v[order]) for k, v in fields.items() if k in OPTIONAL_FIELDS}
    return Batch(rig, frame, row, scene, camera, box.float(), ground, embedding, **optional)


def split_batch(batch: Batch, pairs: int = PAIRS_PER_BATCH) -> Iterator[Batch]:
    """Runs of whole scenes, in order, of about `pairs` pairs of boxes each."""
    part = batch.scene_sizes.square().cumsum(0) // pairs
    counts = part.unique_consecutive(return_counts=True)[1].tolist()
    for scenes in torch.arange(batch.num_scenes, device=part.device).split(counts):
        yield batch.take_scenes(scenes)


def labelled_batches(
    recordings: Sequence[Recording], pairs: int = PAIRS_PER_BATCH
) -> Iterator[tuple[Batch, Tensor]]:
    """Batches in time order, each of one recording, with their boxes' identities [N]."""
    for recording in recordings:
        assert recording.identity is not None
        for batch in split_batch(to_batch(recording), pairs):
            yield batch, recording.identity[batch.row]


def group_places(batch: Batch, association: Association) -> Tensor:
    """[N, 2] where each box's group stands: as the method says, or amid its foot points."""
    if association.position is not None:
        return association.position
    if batch.ground is None:
        return torch.full((len(batch), 2), torch.nan)
    located, cluster = batch.located[:, None], association.cluster
    total = segment_sum(batch.ground.where(located, 0.0), cluster, len(batch))
    return (total / segment_sum(located.float(), cluster, len(batch)))[cluster]


def warn_above_horizon(recording: Recording) -> None:
    """Count the boxes whose foot point meets no ground."""
    rig, camera = recording.rig, recording.camera
    lost = rig.to_ground(foot_points(recording.box), camera).isnan().any(1)
    if count := int((lost & rig.has_homography[camera]).sum()):
        warn(
            f"{recording.name}: {count:,} of {len(recording):,} boxes end at or above the horizon;"
            " they have no ground position, and stay alone in methods that need one"
        )
