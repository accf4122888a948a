"""From a recording's rows to batches of scenes."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor
from torch.nn.functional import normalize

from sgccca.data import Batch
from sgccca.errors import warn
from sgccca.geometry import foot_points
from sgccca.recording import BOX_COLUMNS, Recording

PAIRS_PER_BATCH = 250_000  # keeps a batch's working set near the processor's cache


def to_batch(recording: Recording) -> Batch:
    """Every frame as a scene. Boxes are sorted by what they show, so row order cannot leak."""
    keys = {name: recording.table[name].to_numpy(np.int64) for name in ("frame", "camera")}
    keys |= {name: recording.table[name].to_numpy(float) for name in BOX_COLUMNS}
    order = pc.sort_indices(pa.table(keys), [(name, "ascending") for name in keys])
    row = torch.from_numpy(order.to_numpy().astype(np.int64))
    frames = torch.tensor(keys["frame"])[row]
    frame, scene = frames.unique_consecutive(return_inverse=True)
    rig, camera, box = recording.rig, recording.camera[row], recording.box[row]
    ground = rig.to_ground(foot_points(box), camera).float() if rig.has_homography.any() else None
    embedding = None if recording.embedding is None else normalize(recording.embedding[row].float())
    return Batch(rig, frame, row, scene, camera, box.float(), ground, embedding)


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


def warn_above_horizon(recording: Recording) -> None:
    """Count the boxes whose foot point meets no ground."""
    rig, camera = recording.rig, recording.camera
    lost = rig.to_ground(foot_points(recording.box), camera).isnan().any(1)
    if count := int((lost & rig.has_homography[camera]).sum()):
        warn(
            f"{recording.name}: {count:,} of {len(recording):,} boxes end at or above the horizon;"
            " they have no ground position, and stay alone in methods that need one"
        )
