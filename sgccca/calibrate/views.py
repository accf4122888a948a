"""One camera with its boxes, and where it alone puts their people at any instant."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from sgccca.calibrate.likelihood import USUAL, Sightings, edges_of, explain
from sgccca.core.recording import Recording
from sgccca.geometry import body
from sgccca.geometry.person import PERSON_HEIGHT, at_border, full_projection
from sgccca.geometry.rig import Camera, Rig
from sgccca.utils.arrays import mutual_best, ranges, thinned

_MAX_BOXES, _STRETCHES = 40_000, 8  # a camera; offsets show only within an unbroken stretch
_LOOSE_BORDER = 0.06  # of a box's height, by which a detector may end a cut box too early
_USUAL_HEIGHTS = (1.1, 2.3)  # metres, between which a full calibration's unit is believed
_CHILD, _SLIM = 1.5, 2.0  # metres, and a box's height over its width


class People(NamedTuple):
    """One camera's N boxes at T instants, each as a Gaussian over its body's x, y and height."""

    instant: np.ndarray  # [N] rising, from 0 to T - 1
    first: np.ndarray  # [T + 1] each instant's first box
    mean: np.ndarray  # [N, 3]
    covariance: np.ndarray  # [N, 3, 3]
    box: np.ndarray  # [N, 4]
    seen: Sightings
    fit: np.ndarray  # [N] about 1 if the box alone is that of someone on the floor, and else less
    unit: float  # of the ground, in one of its people's metres

    @property
    def ground(self) -> np.ndarray:
        """[N] as complex numbers x + iy."""
        return self.mean[:, 0] + 1j * self.mean[:, 1]

    @property
    def likely(self) -> np.ndarray:
        """[N] the boxes that fit, or all if few do, as under a faulty calibration."""
        return (self.fit > 0.5) | (4 * (self.fit > 0.5).sum() < len(self.fit))

    @property
    def centre(self) -> complex:
        return complex(*np.median(self.mean[:, :2], 0)) if len(self.mean) else complex(np.inf)

    def sightings(self, rows: np.ndarray, camera: int) -> Sightings:
        return self.seen.take(rows)._replace(camera=np.full((len(rows), 1), camera))


@dataclass(frozen=True, eq=False)
class View:
    """A camera and its N boxes, in the order of time."""

    rig: Rig  # of this camera alone
    frame: np.ndarray  # [N] on the rig's clock; fractional if taken between two instants
    box: np.ndarray  # [N, 4] xyxy pixels
    stride: float  # frames from one examined picture to the next

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def name(self) -> str:
        return self.rig.names[0]

    @property
    def size(self) -> np.ndarray:
        return self.rig.size[0].numpy()

    @property
    def calibrated(self) -> bool:
        return bool(self.rig.has_homography[0] | self.rig.has_projection[0])

    @cached_property
    def frames(self) -> np.ndarray:
        return np.unique(self.frame)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, frame=self.frame[rows], box=self.box[rows])

    def rows_in(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every pairing of a place in `frames` with a row in that frame."""
        first = np.searchsorted(self.frame, frames)
        return ranges(first, np.searchsorted(self.frame, frames, "right") - first)

    def retimed(self, frame: np.ndarray) -> Self:
        """With other frame numbers [N]."""
        return replace(self, frame=frame).take(np.argsort(frame, kind="stable"))

    def delayed(self, frames: float) -> Self:
        """So many frames later, under the same model."""
        return (
            replace(self, frame=self.frame + frames).under(self.model, self.unit)
            if frames
            else self
        )

    def recalibrated(self, camera: Camera) -> Self:
        """Under another calibration, which is in its owner's frame as `Rig.camera` is."""
        rig = Rig.from_cameras([camera], float(self.rig.units_per_metre[0]))
        return replace(self, rig=replace(rig.reframed(self.rig.origin[0]), floor=self.rig.floor))

    def under(self, model: np.ndarray, unit: float = 1.0) -> Self:
        """With a fitted `model` [1] in place of its calibration."""
        fitted = copy(self)
        vars(fitted).update(model=model, unit=unit, _samples=self._samples, _people={})
        return fitted

    @cached_property
    def heights(self) -> np.ndarray:
        """Of some boxes, the slimmest first, in the rig's unit; negative above the horizon."""
        box = thinned(self.box, 150)
        points, cut = self._measure(box)
        width, height = (box[:, 2:] - box[:, :2]).clip(1e-9).T
        order = np.argsort(width / height * (1 + 9 * cut.any(1)), kind="stable")
        terms = edges_of(self._stated, points, np.zeros_like(cut)).terms[order, 0]
        terms[..., 2] += terms[..., 3] * body.RADIUS / PERSON_HEIGHT  # a build has no unit
        left = np.nan_to_num(terms[..., :3], posinf=0, neginf=0)
        normal = left.swapaxes(1, 2) @ left + 1e-12 * np.eye(3)
        return -np.linalg.solve(normal, left.swapaxes(1, 2) @ terms[..., 4:])[:, 2, 0]

    @cached_property
    def height(self) -> float:
        """A typical whole person's, in the rig's unit; NaN if no box meets the ground."""
        usual = (self.heights > _USUAL_HEIGHTS[0]) & (self.heights < _USUAL_HEIGHTS[1])
        # Many boxes may be of people on steps or far away, so a quarter that fits is enough.
        heights = self.heights[usual if 4 * usual.sum() > len(usual) else self.heights > 0]
        return float(np.median(heights[: len(heights) // 2 + 1])) if len(heights) else np.nan

    @cached_property
    def unit(self) -> float:
        """A metre by its own people, so that no faulty camera spoils the scale of another."""
        usual = _USUAL_HEIGHTS[0] < self.height < _USUAL_HEIGHTS[1]
        width, height = thinned(self.box[:, 2:] - self.box[:, :2], 150).T
        # Short people with slim boxes are children, and with stout ones they lack their legs.
        children = self.height < _CHILD and np.median(height - _SLIM * width) > 0
        believed = np.isnan(self.height) or (usual and self.rig.has_projection[0] and not children)
        return 1.0 if believed else self.height / PERSON_HEIGHT

    @cached_property
    def model(self) -> np.ndarray:
        """[1] its calibration in that unit, and a usual detector."""
        model = self._stated.copy()
        model["projection"][..., :3] *= self.unit
        return model

    def people(self, instants: np.ndarray) -> People:
        """At these frames [T]. A box's two readings are merged into one Gaussian."""
        if (key := instants.tobytes()) not in self._people:
            self._people[key] = self._locate(instants)
        return self._people[key]

    def _locate(self, instants: np.ndarray) -> People:
        instant, box, seen = self.boxes(instants)
        found, hidden = explain(self.model, seen), self.model["hidden"][None]
        for _ in range(3):  # expectation maximisation
            chance = found.posterior(hidden)
            hidden = (hidden + chance[:, 1].sum()) / (1 + len(chance))
        (whole, legless), share = found.body[..., :3].swapaxes(0, 1), chance[:, 1:]
        apart = (legless - whole) * np.sqrt(share * (1 - share))
        covariance = np.einsum("nh,nhij->nij", chance, found.covariance[..., :3, :3])
        covariance += apart[:, None] * apart[..., None] + self.model["sway"] ** 2 * np.eye(3)
        scale = np.array([self.unit, self.unit, 1])
        mean, covariance = (whole + share * (legless - whole)) * scale, covariance * scale
        first = np.searchsorted(instant, np.arange(len(instants) + 1))
        fit = found.weight.max(1)
        return People(instant, first, mean, covariance * scale[:, None], box, seen, fit, self.unit)

    def boxes(self, instants: np.ndarray) -> tuple[np.ndarray, np.ndarray, Sightings]:
        """(place in `instants`, box, edges) of the nearest pictures, moved to those very frames."""
        if (key := instants.tobytes()) not in self._samples:
            frames = np.concatenate([[-np.inf], self.frames, [np.inf]])
            nearest = frames[np.searchsorted(frames[1:] / 2 + frames[:-1] / 2, instants)]
            near = abs(nearest - instants) <= 0.55 * self.stride
            instant, rows = self.rows_in(np.where(near, nearest, np.inf))
            box, late = self.box[rows], instants[instant] - self.frame[rows]
            if (between := np.flatnonzero(abs(late) > 0.05 * self.stride)).size:
                box[between] += late[between, None] * self._velocity(rows[between])
            points, cut = self._measure(box)
            seen = Sightings(np.zeros((len(box), 1), int), points[:, None], cut[:, None])
            self._samples[key] = instant, box, seen
        return self._samples[key]

    def _velocity(self, rows: np.ndarray) -> np.ndarray:
        """[n, 4] pixels a frame, from each person's boxes in the pictures before and after."""
        rows, back = np.unique(rows, return_inverse=True)
        picture, ends = np.searchsorted(self.frames, self.frame[rows]), []
        size = (self.box[rows, 2:] - self.box[rows, :2]).max(1)
        for side in (-1, 1):
            own, other = self.rows_in(self.frames[(picture + side).clip(0, len(self.frames) - 1)])
            gap = abs(self.box[rows[own]] - self.box[other]).sum(1)
            same = mutual_best(own, other, -gap) & (gap < size[own])
            same &= abs(self.frame[other] - self.frame[rows[own]]) < 2.5 * self.stride
            ends.append(rows.copy())
            ends[-1][own[same]] = other[same]
        span = (self.frame[ends[1]] - self.frame[ends[0]]).clip(1e-9)
        return ((self.box[ends[1]] - self.box[ends[0]]) / span[:, None])[back]

    def _measure(self, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size, slack = np.tile(self.size, 2), _LOOSE_BORDER * (box[:, 3:] - box[:, 1:2])
        points = body.edge_points(self.rig, box, np.zeros(len(box), int))
        return points, at_border(box, size * [0, 0, 1, 1], size, slack)

    @cached_property
    def _samples(self) -> dict[bytes, tuple[np.ndarray, np.ndarray, Sightings]]:
        return {}

    @cached_property
    def _people(self) -> dict[bytes, People]:
        return {}

    @cached_property
    def _stated(self) -> np.ndarray:
        model = USUAL[None].copy()
        rig = self.rig
        projection = (rig.projection if rig.has_projection[0] else full_projection(rig))[0].numpy()
        # The camera's z is -det[p1 p2 p4] / det[p1 p2 p3], and it is above the floor.
        up = -np.linalg.det(projection[:, [0, 1, 3]]) * np.linalg.det(projection[:, :3])
        model["projection"] = projection * [1, 1, -1 if up < 0 else 1, 1]
        return model


def views_of(recording: Recording) -> list[View]:
    """Each camera, whatever the order of the rows. Of a long recording, a few stretches."""
    frames, rig = recording.frames, recording.rig
    if len(recording) > _MAX_BOXES * len(rig):
        length = max(1, len(frames) * _MAX_BOXES * len(rig) // len(recording) // _STRETCHES)
        starts = np.linspace(0, len(frames) - length, _STRETCHES).astype(int)
        recording = recording.at_frames(frames[(starts[:, None] + np.arange(length)).ravel()])
    frame, camera, box = _exact_frames(recording), recording.camera.numpy(), recording.box.numpy()
    order = np.lexsort([*box.T[::-1], frame, camera])
    own_rows = np.split(order, np.bincount(camera, minlength=len(rig)).cumsum()[:-1])
    return [
        View(rig.only(index), frame[rows], box[rows], _stride(frame[rows]))
        for index, rows in enumerate(own_rows)
    ]


def spread_instants(
    views: list[View], boxes: int, phase: float = 0.5, least: int = 40
) -> np.ndarray:
    """Frames from all over the recording that hold about so many boxes a camera."""
    frames = np.unique(np.concatenate([view.frames for view in views]).round())
    crowd = float(np.mean([len(view) / max(len(view.frames), 1) for view in views]))
    count = min(len(frames), max(least, int(boxes / max(crowd, 1))))
    return frames[((np.arange(count) + phase) * len(frames) / max(count, 1)).astype(int)]


def _exact_frames(recording: Recording) -> np.ndarray:
    """[rows] a picture that the clock has joined to a near instant goes back to its own time."""
    fields = recording.fields()
    frame = fields["frame"].astype(float)
    if "time" not in recording.table or "time" not in fields or not len(frame):
        return frame
    instants = pd.Series(fields["time"]).groupby(frame).median()
    if len(instants) < 2 or not (seconds := np.median(np.diff(instants))) > 0:
        return frame
    pictures = pd.Series(fields["time"]).groupby([frame, fields["camera"]]).transform("first")
    steps = (pictures.to_numpy() - instants[frame].to_numpy()) / seconds
    return frame + np.where(abs(steps) < 0.6, steps, 0) * _stride(frame)


def _stride(frame: np.ndarray) -> float:
    gaps = np.diff(np.unique(frame))
    return max(float(np.quantile(gaps, 0.3).round()), 1.0) if len(gaps) else 1.0
