"""Clean recordings made worse: as by a detector, a failed camera or a rough calibration."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import torch
from numpy.random import Generator
from scipy.linalg import solve_banded
from scipy.spatial.transform import Rotation
from scipy.special import ndtr, ndtri

from sgccca.core.recording import BOX_COLUMNS, FALSE_DETECTION, Recording, only_labelled
from sgccca.errors import InputError, require_between
from sgccca.geometry.person import full_projection
from sgccca.geometry.projective import camera_centre, ground_homography


@dataclass(frozen=True)
class Perturbation:
    """The settings under `perturb`, for robustness curves.

    Each fault has random numbers of its own, whatever its size. So a larger one only adds to a
    smaller one, and a curve is smooth.

    Missed boxes count as no miss, since a run scores only the boxes that it has; fewer boxes can
    even make a scene easier. A false box has the size and score of one of its camera's boxes, and
    the mean of two stored features. With `encoder=`, features are made anew from the spoilt boxes.

    Args:
        jitter: The standard deviation of x, y, w and h, as a share of the box's height.
        missed_boxes: The chance that a box is missed.
        false_boxes: How many false boxes are added for each box that there was.
        dropped_cameras: How many cameras, chosen at random, see nothing.
        calibration_error: Degrees by which each camera's calibration is turned, about any axis.
        seed: Of all that.

    >>> from sgccca.simulate import simulate
    >>> Perturbation(dropped_cameras=1)(simulate(seed=0, frames=3)).camera.unique().numel()
    3
    """

    jitter: float = 0.0
    missed_boxes: float = 0.0
    false_boxes: float = 0.0
    dropped_cameras: int = 0
    calibration_error: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        require_between("perturb.jitter", self.jitter, 0.0, 1.0)
        require_between("perturb.missed_boxes", self.missed_boxes, 0.0, 0.99)
        require_between("perturb.false_boxes", self.false_boxes, 0.0, 10.0)
        require_between("perturb.dropped_cameras", self.dropped_cameras, 0)
        require_between("perturb.calibration_error", self.calibration_error, 0.0, 45.0)
        require_between("perturb.seed", self.seed, 0)

    def __call__(self, recording: Recording, index: int = 0) -> Recording:
        """`index` gives each of several recordings other random numbers."""
        spoiling, adding, dropping, turning = np.random.default_rng([self.seed, index]).spawn(4)
        false = _false_boxes(recording, self.false_boxes, adding)
        kept = recording
        if self.jitter or self.missed_boxes:
            kept = spoil(recording, int(spoiling.integers(2**32)), self.missed_boxes, self.jitter)
        kept = _joined(kept, false) if len(false) else kept
        if self.dropped_cameras:
            cameras = len(recording.rig)
            if cameras - self.dropped_cameras < 2:
                cause = f"has {cameras} cameras, and perturb.dropped_cameras leaves fewer than two"
                raise InputError(cause, "drop fewer", recording.name)
            dropped = dropping.permutation(cameras)[: self.dropped_cameras]
            kept = kept.take(~kept.table["camera"].isin(dropped))
        return _miscalibrated(kept, self.calibration_error, turning)


def _false_boxes(recording: Recording, share: float, rng: Generator) -> Recording:
    """Each has the size, the height in the picture and the score of one of its camera's boxes.

    It stands anywhere across the picture, and its features are the mean of two such boxes'.
    """
    picture, *donors, across = rng.random((round(share * len(recording)), 4)).T
    camera = recording.camera.numpy()
    host = (picture * len(recording)).astype(int)
    by_camera, sizes = camera.argsort(kind="stable"), np.bincount(camera)
    first, size = (sizes.cumsum() - sizes)[camera[host]], sizes[camera[host]]
    one, other = (recording.take(by_camera[first + (u * size).astype(int)]) for u in donors)
    table = recording.take(host).table
    table = table.assign(**{k: one.table[k] for k in ("y", "w", "h", "score") if k in table})
    table["x"] = across * (recording.rig.size[camera[host], 0].numpy() - table["w"])
    if "local_id" in table:
        table["local_id"] = -1
    features = (
        None
        if one.embedding is None or other.embedding is None
        else (one.embedding + other.embedding) / 2
    )
    in_labelled_frame = torch.tensor(table["frame"].isin(recording.labelled_frames).to_numpy())
    identity = only_labelled(torch.full((len(host),), FALSE_DETECTION), in_labelled_frame)
    return replace(recording, table=table, identity=identity, embedding=features)


def _joined(first: Recording, second: Recording) -> Recording:
    table = pd.concat([first.table, second.table], ignore_index=True)
    identity, embedding = (
        None if a is None or b is None else torch.cat([a, b])
        for a, b in ((first.identity, second.identity), (first.embedding, second.embedding))
    )
    if identity is not None:
        identity = only_labelled(identity, identity >= FALSE_DETECTION)
    return replace(first, table=table, identity=identity, embedding=embedding)


def _miscalibrated(recording: Recording, degrees: float, rng: Generator) -> Recording:
    """Each camera is believed to look elsewhere from where it stands."""
    if not degrees:
        return recording
    rig, axis = recording.rig, rng.normal(size=(len(recording.rig), 3))
    if not rig.has_homography.any():
        cause = "has no calibration for perturb.calibration_error to change"
        raise InputError(cause, "leave that out", recording.name)
    axis *= degrees / np.linalg.norm(axis, axis=1, keepdims=True)
    turn = torch.from_numpy(Rotation.from_rotvec(axis, degrees=True).as_matrix())
    projection = full_projection(rig)
    turned = projection[..., :3] @ turn  # P = M [I | −c] becomes M R [I | −c]
    turned = torch.cat([turned, -turned @ camera_centre(projection)[..., None]], 2)
    known = turned.where(rig.has_projection[:, None, None], torch.nan)
    return replace(
        recording, rig=replace(rig, homography=ground_homography(turned), projection=known)
    )


def spoil(
    recording: Recording,
    seed: int = 0,
    dropped: float = 0.1,
    jitter: float = 0.03,
    *,
    lasting: float = 0.0,
    correlation: float = 0.9,
) -> Recording:
    """Drop a share of the boxes, and add Gaussian noise to x, y, w and h of the rest.

    Args:
        recording: Real or simulated.
        seed: Of the noise.
        dropped: The chance that a box is missed.
        jitter: The noise's standard deviation, as a share of the box's height.
        lasting: The share of both errors' variance that follows an AR(1) process along each
            person's boxes in each camera. It needs the recording's identities.
        correlation: That process's correlation from one frame number to the next.
    """
    require_between("seed", seed, 0)
    shares = {"dropped": dropped, "jitter": jitter, "lasting": lasting, "correlation": correlation}
    for name, share in shares.items():
        require_between(name, share, 0.0, 1.0)
    if lasting and recording.identity is None:
        cause = "lasting errors follow people, and the boxes have no identities"
        raise InputError(cause, "give a labelled recording, or lasting=0", recording.name)
    frame, camera = recording.table[["frame", "camera"]].to_numpy(np.int64).T
    identity = np.full(len(frame), -1) if recording.identity is None else recording.identity.numpy()
    person = np.unique(identity, return_inverse=True)[1]
    track = np.where(identity < 0, -1, person * len(recording.rig) + camera)
    noise = TrackNoise(np.random.default_rng(seed), frame, track, lasting, correlation)

    found = noise.uniform() >= dropped
    kept = recording.take(found)
    box = kept.table[BOX_COLUMNS].to_numpy(float)
    box = box + jitter * noise.take(found).normal(4) * box[:, 3:]
    box[:, 2:] = box[:, 2:].clip(1)
    return replace(kept, table=kept.table.assign(**dict(zip(BOX_COLUMNS, box.T, strict=True))))


@dataclass(frozen=True, eq=False)
class TrackNoise:
    """Random numbers for boxes, of which a share of the variance lasts along each track.

    A draw is √(1 − s)·e + √s·x for the share s. Here e is independent, and x follows the AR(1)
    process xₜ = r·xₜ₋₁ + √(1 − r²)·εₜ. So the share changes no draw's own distribution.
    """

    rng: Generator
    frame: np.ndarray  # [rows]
    track: np.ndarray  # [rows] negative for a box that continues no other
    lasting: float  # s
    correlation: float  # r

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, frame=self.frame[rows], track=self.track[rows])

    def normal(self, columns: int) -> np.ndarray:
        """[rows, columns] standard normal."""
        independent = self.rng.normal(size=(len(self.frame), columns))
        return self._mixed(independent) if self.lasting else independent

    def uniform(self) -> np.ndarray:
        """[rows] uniform from 0 to 1."""
        draw = self.rng.random(len(self.frame))
        return ndtr(self._mixed(ndtri(draw)[:, None]))[:, 0] if self.lasting else draw

    def _mixed(self, independent: np.ndarray) -> np.ndarray:
        if len(independent) == 0:
            return independent
        order = np.lexsort([self.frame, self.track])
        track, gap = self.track[order], abs(np.diff(self.frame[order]))
        carried = self.correlation**gap * ((np.diff(track) == 0) & (track[1:] >= 0))
        # A stream of its own leaves every other draw as it is without lasting errors.
        fresh = self.rng.spawn(1)[0].normal(size=independent.shape)
        fresh[1:] *= np.sqrt(1 - carried**2)[:, None]
        recursion = np.stack([np.ones(len(order)), np.append(-carried, 0)])
        process = solve_banded((1, 0), recursion, fresh)[order.argsort()]
        return np.sqrt(1 - self.lasting) * independent + np.sqrt(self.lasting) * process
