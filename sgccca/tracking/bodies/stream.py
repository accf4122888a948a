"""The filter's state for one recording, and the way from a batch into its records."""

import numpy as np

from sgccca.geometry.body import box_edges, viewpoints
from sgccca.geometry.rig import Rig
from sgccca.tracking.base import NONE, Instants
from sgccca.tracking.bodies.filter import follow
from sgccca.tracking.bodies.records import BODY, BOX, SIGHTING, VIEW, Scene, Settings
from sgccca.tracking.bodies.sensor import usual_gaits, usual_sensor

_ROOM = 64  # bodies, at first
_FIRST_STEP = 0.25  # seconds


class Bodies:
    """Instants go in, in time order; the boxes' and the sightings' records come out."""

    def __init__(self, rig: Rig, settings: Settings) -> None:
        room = np.zeros(_ROOM, BODY), np.zeros((_ROOM, len(rig)), VIEW), np.zeros(3, np.int64)
        self._scene = Scene(*room, usual_sensor(len(rig)), viewpoints(rig), settings)
        self.rig, self.now = rig, -_FIRST_STEP

    @property
    def gaits(self) -> np.ndarray:
        """How much people stand, walk, turn and run here."""
        return usual_gaits(self._scene.sensor)

    def rewind(self) -> None:
        """Forget the people, and keep what was learnt of the cameras."""
        self._scene.census[:], self.now = 0, -_FIRST_STEP

    def reframe(self, rig: Rig) -> tuple[float, np.ndarray]:
        """Take the rig's new unit and origin; each place p becomes scale · p + shift."""
        scale = float(self.rig.units_per_metre[0] / rig.units_per_metre[0])
        shift = (scale * self.rig.origin[0] - rig.origin[0]).numpy()
        self.rig, self._scene = rig, self._scene._replace(cameras=viewpoints(rig))
        bodies, views = self._scene.bodies, self._scene.views
        for places in (bodies["motion"]["mean"], bodies["anchor"], views["reference"]):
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
        while True:
            rest = bounds[done:], steps[done:], instants.examined[done:]
            more, written = follow(boxes, *rest, sightings, written, self._scene)
            if (done := done + more) == len(time):
                self.now = time.max(initial=self.now)
                return boxes, sightings[:written]
            bodies, views = _doubled(self._scene.bodies), _doubled(self._scene.views)
            self._scene = self._scene._replace(bodies=bodies, views=views)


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
