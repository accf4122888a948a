"""Runs an encoder over all of a recording's boxes, part by part, through a cache on disk."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from sgccca.core.recording import Footage, Recording
from sgccca.errors import InputError
from sgccca.io.own_rig import read_rig, read_rig_config
from sgccca.io.own_rig.embeddings import append_keys, box_keys
from sgccca.reid.encoder import Encoder
from sgccca.reid.loading import load_encoder
from sgccca.reid.onnx_model import device_for
from sgccca.utils.cache import PartCache
from sgccca.utils.files import atomic, image_files, protect_inputs
from sgccca.utils.progress import progress_bar
from sgccca.video.crops import CropPlan, check_footage

_BATCH_SIZE = 32
_CACHE_FORMAT = 1  # rises when the stored arrays, or the way of cutting crops, change
_PROBE_TOLERANCE = 1e-2  # between unit vectors: above rounding on another device

# A part is what one camera saw in one such run of frames. Its bounds depend on no other box, so
# a range of frames finds the parts of the whole recording, and an edit costs one part.
_FRAMES_PER_PART = 64


def embed(
    recording: Recording,
    encoder: str | nn.Module,
    *,
    batch_size: int = _BATCH_SIZE,
    device: torch.device | str | None = None,
    cache: bool = True,
) -> Recording:
    """The recording with a unit feature for each box, from its footage.

    Args:
        recording: Boxes with `footage` for their cameras.
        encoder: A spec for `load_encoder`, an `Encoder`, or a module that takes
            ImageNet-normalised RGB crops of 256×128.
        batch_size: Crops at a time.
        device: By default a GPU, if there is one.
        cache: Whether to reuse and store features in the user's cache folder.
    """
    return FeatureJob(recording, encoder, batch_size, device, cache).embedded()


def read_rig_to_embed(rig: Path, spec: str, output: Path) -> Recording:
    """A rig's boxes with their pictures, once `output` is known to replace none of the inputs."""
    config = replace(read_rig_config(rig), embeddings=None)  # they may be written again
    images = [file for folder in config.images.values() for file in image_files(folder)]
    protect_inputs(output, [*config.inputs, *images, Path(spec.partition(":")[2]).expanduser()])
    recording = read_rig(config, everything=True)
    if lacking := [name for name in config.footage if name not in recording.footage]:
        raise InputError(
            f'camera "{lacking[0]}" has no pictures at the times of its boxes',
            "give its start, and fps for images; or add a column frame with each box's picture",
            config.file,
        )
    return recording


class FeatureJob:
    """Checks the footage, the boxes and the encoder when it is made, before any long work."""

    def __init__(
        self,
        recording: Recording,
        encoder: str | nn.Module,
        batch_size: int = _BATCH_SIZE,
        device: torch.device | str | None = None,
        cache: bool = True,
    ) -> None:
        if batch_size < 1:
            raise InputError(f"a batch cannot hold {batch_size} crops", "give 1 or more")
        self._recording, self._batch_size = recording, batch_size
        self._plans = check_footage(recording)
        encoder = load_encoder(encoder) if isinstance(encoder, str) else encoder
        self.encoder = encoder if isinstance(encoder, Encoder) else Encoder(encoder)
        self._device = device_for(self.encoder, device)
        probe = self._probe()
        self.dimensions: int = probe.shape[1]
        self.cached = 0  # boxes that needed no encoding, so far
        self._cache = _Cache(self.encoder.digest(), probe) if cache else None

    def parts(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Rows [K] and their features [K, D], until every row has come once."""
        progress = progress_bar(self._recording.name, "crop", len(self._recording))
        with progress, _evaluating(self.encoder, self._device):
            for plan in self._plans:
                bounds = np.flatnonzero(np.diff(plan.frame // _FRAMES_PER_PART)) + 1
                with closing(plan.pictures):
                    for start, end in pairwise([0, *bounds, len(plan.row)]):
                        yield plan.row[start:end], self._part(plan, slice(start, end), progress)

    def embedded(self) -> Recording:
        embedding = np.empty((len(self._recording), self.dimensions), np.float32)
        for rows, features in self.parts():
            embedding[rows] = features
        name = self.encoder.name
        return replace(self._recording, embedding=torch.from_numpy(embedding), encoder=name)

    def write(self, path: Path) -> None:
        """Save [rows, D] float32 as .npy, and the boxes' keys. Memory holds one part at a time."""
        shape = len(self._recording), self.dimensions
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        with atomic(path) as file:
            np.lib.format.write_array_header_1_0(file, header)
            start = file.tell()
            for rows, features in self.parts():
                for row, feature in zip(rows.tolist(), features.astype("<f4"), strict=True):
                    file.seek(start + row * feature.nbytes)
                    file.write(feature.data)
            footage = [
                self._recording.footage.get(n, Footage({})) for n in self._recording.rig.names
            ]
            append_keys(file, box_keys(self._recording.table, footage))

    def _part(self, plan: CropPlan, part: slice, progress: tqdm) -> np.ndarray:
        if self._cache:
            key = plan.pictures.digest(plan.frame[part]) + plan.window[part].tobytes()
            if (stored := self._cache.load(key)) is not None:
                self.cached += len(stored)
                progress.update(len(stored))
                return stored
        crops, features = plan.crops(part, self.encoder.size), []
        while batch := list(islice(crops, self._batch_size)):
            features.append(self._encode(np.stack(batch)))
            progress.update(len(batch))
        if self._cache:
            self._cache.save(key, np.concatenate(features))
        return np.concatenate(features)

    def _encode(self, crops: np.ndarray) -> np.ndarray:
        """[K, H, W, 3] uint8 -> [K, D]."""
        with torch.no_grad():
            features = self.encoder(torch.from_numpy(crops).to(self._device).permute(0, 3, 1, 2))
        if not features.isfinite().all():
            raise InputError(
                f"encoder {self.encoder.name} gives features that are not finite",
                "check its weights and its normalisation",
            )
        return features.cpu().numpy()

    def _probe(self) -> np.ndarray:
        """[2, D] the features of two fixed pictures of coloured blocks."""
        y, x, channel = np.indices((*self.encoder.size, 3))
        pattern = (y // 16 * 47 + x // 16 * 29 + 1) * (channel + 2)
        try:
            with _evaluating(self.encoder, self._device):
                return self._encode(np.stack([pattern % 256, pattern % 97]).astype(np.uint8))
        except InputError:
            raise
        except (RuntimeError, TypeError, ValueError) as error:
            height, width = self.encoder.size
            raise InputError(
                f"encoder {self.encoder.name} fails on crops of {height}×{width} ({error})",
                "give the size that it expects: --size, or Encoder(network, size) in Python",
            ) from error


class _Cache:
    """One encoder's features, stored with `probe`, which is its output for fixed crops.

    That reveals a change in the network's code, which the weights do not show.
    """

    def __init__(self, encoder_digest: str, probe: np.ndarray) -> None:
        self._parts = PartCache("features", f"{_CACHE_FORMAT}-{encoder_digest[:24]}")
        self._probe = probe

    def load(self, key: bytes) -> np.ndarray | None:
        if (stored := self._parts.load(key, "features", "probe")) is None:
            return None
        features, probe = stored
        if probe.shape != self._probe.shape:
            return None
        return features if np.linalg.norm(probe - self._probe) < _PROBE_TOLERANCE else None

    def save(self, key: bytes, features: np.ndarray) -> None:
        self._parts.save(key, features=features, probe=self._probe)


@contextmanager
def _evaluating(encoder: Encoder, device: torch.device) -> Iterator[None]:
    """Borrow the user's module, and give it back on its device and in its mode."""
    modes = {module: module.training for module in encoder.modules()}
    home = next(encoder.network.parameters(), encoder.mean).device
    try:
        encoder.to(device).eval()
        yield
    finally:
        encoder.to(home)
        for module, training in modes.items():
            module.training = training
