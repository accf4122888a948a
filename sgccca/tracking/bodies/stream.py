"""The filter's state for one recording, and the way from a batch into its records."""

import numpy as np

from sgccca.geometry.body import box_edges, viewpoints
from sgccca.geometry.rig import Rig
from sgccca.tracking.base import Instants
from sgccca.tracking.bodies.filter import follow
from sgccca.tracking.bodies.records import BODY, BOX, SIGHTING, VIEW, Scene, Sensor, Settings
from sgccca.tracking.bodies.sensor import usual_gaits, usual_sensor
from sgccca.tracking.outages import camera_sets
from sgccca.utils.arrays import NONE

_ROOM = 64  # bodies, at first
_FIRST_STEP = 0.25  # seconds


class Bodies:
    """Instants go in, in time order; the boxes' and the sightings' records come out."""

    saved = "_bodies", "_views", "_counts", "_sensor", "_ground", "now"

    def __init__(self, settings: Settings) -> None:
        self._settings, self._counts, self.now = settings, np.zeros(3, np.int64), -_FIRST_STEP
        self._bodies, self._views = np.zeros(_ROOM, BODY), np.zeros((_ROOM, 0), VIEW)
        self._sensor: tuple[np.ndarray, ...] = ()
        self._ground: tuple[float, np.ndarray] | None = None  # the rig's unit and origin
        self.rig: Rig | None = None

    @property
    def gaits(self) -> np.ndarray:
        """How much people stand, walk, turn and run here."""
        return usual_gaits(Sensor(*self._sensor))

    def rewind(self) -> None:
        """Forget the people, and keep what was learnt of the cameras."""
        self._counts[:], self.now = 0, -_FIRST_STEP

    def reframe(self, rig: Rig) -> tuple[float, np.ndarray]:
        """Take this rig, with its unit and origin; each place p becomes scale · p + shift."""
        if not self._sensor:
            self._sensor, self._views = usual_sensor(len(rig)), np.zeros((_ROOM, len(rig)), VIEW)
        unit, origin = ground = float(rig.units_per_metre[0]), rig.origin[0].numpy()
        old_unit, old_origin = self._ground or ground
        scale = old_unit / unit
        shift = scale * old_origin - origin
        self.rig, self._cameras, self._ground = rig, viewpoints(rig), ground
        bodies = self._bodies
        for places in (bodies["motion"]["mean"], bodies["anchor"], self._views["reference"]):
            places *= scale
            places[..., :2] += shift
        bodies["shape"] *= scale
        return scale, shift

    def follow(self, instants: Instants, until: float = np.inf) -> tuple[np.ndarray, np.ndarray]:
        """The `BOX` and `SIGHTING` records of the instants before so many seconds."""
        time = instants.time[instants.time < until]
        bounds = instants.batch.scene.numpy().searchsorted(np.arange(len(time) + 1))
        boxes, steps = _boxes(instants)[: bounds[-1]], np.diff(time, prepend=self.now)
        sightings, done, written = np.empty(len(boxes), SIGHTING), 0, 0
        fixed = self._counts, Sensor(*self._sensor), self._cameras, self._settings
        while True:
            rest = bounds[done:], steps[done:], instants.examined[done:]
            scene = Scene(self._bodies, self._views, *fixed)
            more, written = follow(boxes, *rest, sightings, written, scene)
            if (done := done + more) == len(time):
                break
            self._bodies, self._views = _doubled(self._bodies), _doubled(self._views)
        self.now, sightings = time.max(initial=self.now), sightings[:written]
        made = boxes["sighting"] != NONE
        sightings["cameras"] = camera_sets(boxes["camera"][made], boxes["sighting"][made], written)
        return boxes, sightings


def _doubled(records: np.ndarray) -> np.ndarray:
    return np.concatenate([records, np.zeros_like(records)], dtype=records.dtype)


def _boxes(instants: Instants) -> np.ndarray:
    batch = instants.batch
    boxes, scene, camera = np.zeros(len(batch), BOX), batch.scene.numpy(), batch.camera.numpy()
    boxes["time"], boxes["camera"], boxes["corners"] = (
        instants.time[scene],
        camera,
        batch.box.numpy(),
    )
    edges = box_edges(batch.rig, boxes["corners"], camera)
    boxes["slope"], boxes["offset"], boxes["part"], boxes["cut"] = edges
    cluster = instants.association.cluster.numpy()
    _, first, member = np.unique(cluster, return_index=True, return_inverse=True)
    boxes["group"] = first[member] - scene.searchsorted(scene)
    boxes["score"] = np.nan if batch.score is None else batch.score.numpy()
    boxes["local_id"] = NONE if batch.local_id is None else batch.local_id.numpy()
    return boxes
