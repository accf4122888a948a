"""The check for a live system, which is given one instant at a time."""

from collections import deque
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from sgccca.check import faults
from sgccca.check.checking import quick_check
from sgccca.check.findings import Problem
from sgccca.check.views import views_of
from sgccca.core.floor import floor_in_doubt
from sgccca.core.recording import REQUIRED_FIELDS, Recording
from sgccca.core.scale import stood_up
from sgccca.core.trust import trusted
from sgccca.errors import warn
from sgccca.geometry.person import full_projection
from sgccca.geometry.projective import camera_centre
from sgccca.geometry.rig import Rig

_FIRST_CHECKS = (32, 256, 1024)  # instants with boxes; then at twice the count each time
_HARMLESS = ("raw_boxes", "not_people")  # kinds after which checking goes on
_LONGEST_WAIT = 16_384  # instants between checks
_EARLY = (1, 2, 4, 8, 16, 64, 128)  # after which a floor is sought, if it is clearly not z = 0
_MAX_INSTANTS, _MAX_BOXES = 1024, 30_000  # the latest, which are kept


class LiveCheck:
    """Gives each of `require_sound`'s warnings once, and finds the floor and turned cameras.

    It checks the latest instants ever more seldom, and no more once it has found a fault. Only
    the instants at which it does so take long.

    Args:
        rig: The cameras, in metres.
        units_per_metre: Of their calibration, if it was stated.
        ignore: Kinds that do the caller no harm.
        settled: Whether the rig's floor and turns were found from other boxes already.

    >>> from sgccca.simulate import simulate
    >>> recording = simulate(0, 1)
    >>> LiveCheck(recording.rig).see(recording.fields()) is recording.rig
    True
    """

    def __init__(
        self,
        rig: Rig,
        units_per_metre: float | None = None,
        *,
        ignore: Collection[str] = (),
        settled: bool = False,
    ) -> None:
        self._given = self._rig = rig
        self._unit, self._ignore, self._settled = units_per_metre, ignore, settled
        self._early = _EARLY if not settled and floor_in_doubt(rig) else ()
        self._instants: deque[dict[str, np.ndarray]] = deque()
        self._boxes, self._count, self._frame = 0, 0, -1
        self._due: int | None = _FIRST_CHECKS[0]
        self._said: set[tuple[str | None, str]] = set()

    def see(self, fields: Mapping[str, np.ndarray], rig: Rig | None = None) -> Rig:
        """The rig to use for an instant, from its boxes' `camera`, `x`, `y`, `w`, `h`, `score`.

        A caller that renews its own estimate of the `rig` passes that too.
        """
        self._rig, self._frame = rig or self._rig, self._frame + 1
        camera, small = fields["camera"], fields["h"] <= 2
        if small.any() and (None, "wrong_resolution") not in self._said:
            self._look_for_fractions(fields, np.setdiff1d(camera[small], camera[~small]))
        if self._due is None or not len(camera):
            return self._rig
        unscored = np.full(len(camera), np.nan, np.float32)
        given = {"frame": np.full(len(camera), self._frame), "score": fields.get("score", unscored)}
        self._instants.append({name: fields[name] for name in REQUIRED_FIELDS} | given)
        self._boxes += len(camera)
        self._count += 1
        while len(self._instants) > _MAX_INSTANTS or self._boxes > _MAX_BOXES:
            self._boxes -= len(self._instants.popleft()["camera"])
        if self._count == self._due or self._count in self._early:
            kept = self._instants
            table = pd.DataFrame({k: np.concatenate([one[k] for one in kept]) for k in kept[0]})
            with threadpool_limits(1, "blas"):  # idle threads spin on, and delay the next instants
                self._check(table, in_full=self._count == self._due)
        return self._rig

    def _check(self, table: pd.DataFrame, in_full: bool) -> None:
        given = self._given
        if not self._settled:
            found = stood_up(trusted(Recording(given, table)), self._unit, say=in_full)
            if found is not given:
                found = found.reframed(
                    scale=float(given.units_per_metre[0] / found.units_per_metre[0])
                )
                centre = camera_centre(full_projection(found))[:, :2].nanmedian(0).values
                self._rig = found.reframed(centre)  # near the cameras, which keeps float32 precise
                self._settled = in_full  # so that positions do not move again
        if in_full:
            found_now = quick_check(Recording(self._rig, table), self._ignore)
            self._warn(found_now)
            later = (count for count in _FIRST_CHECKS if count > self._count)
            self._due = next(later, self._count + min(self._count, _LONGEST_WAIT))
            if self._count >= _FIRST_CHECKS[-1]:
                self._settled = True
                if any(problem.kind not in _HARMLESS for problem in found_now):
                    self._due = None

    def _look_for_fractions(self, fields: Mapping[str, np.ndarray], cameras: np.ndarray) -> None:
        names = self._rig.names
        if all((names[camera], "wrong_resolution") in self._said for camera in cameras):
            return
        table = pd.DataFrame({name: fields[name] for name in REQUIRED_FIELDS})
        views = [view for view in views_of(Recording(self._rig, table)) if len(view)]
        found = [correction.problem for correction in filter(None, map(faults.fractions, views))]
        self._warn([found[0].shared()] if len(found) == len(views) > 1 else found)

    def _warn(self, problems: list[Problem]) -> None:
        for problem in problems:
            if not {(problem.camera, problem.kind), (None, problem.kind)} & self._said:
                self._said.add((problem.camera, problem.kind))
                warn(str(problem))
