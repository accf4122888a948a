"""The check for a live system, which is given one instant at a time."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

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

_CHECKS = (32, 256, 1024)  # instants with boxes, after which all that were gathered are checked
_EARLY = (1, 2, 4, 8, 16, 64, 128)  # after which a floor is sought, if it is clearly not z = 0
_MAX_BOXES = 50_000  # gathered


class LiveCheck:
    """Gives each of `warn_of_faults`' warnings once, and finds the floor and turned cameras.

    Only the instants at which it checks take long. After the last, it keeps and does nothing more
    than to look out for fractions of the picture.

    Args:
        rig: The cameras, in metres.
        units_per_metre: Of their calibration, if it was stated.
        ignore: As for `warn_of_faults`.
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
        self._instants: list[dict[str, np.ndarray]] | None = []
        self._boxes, self._frame = 0, -1
        self._said: set[tuple[str | None, str]] = set()

    def see(self, fields: Mapping[str, np.ndarray], rig: Rig | None = None) -> Rig:
        """The rig to use for an instant, from its boxes' `camera`, `x`, `y`, `w`, `h`, `score`.

        A caller that renews its own estimate of the `rig` passes that too.
        """
        self._rig, self._frame = rig or self._rig, self._frame + 1
        camera, small = fields["camera"], fields["h"] <= 2
        if small.any() and (None, "wrong_resolution") not in self._said:
            self._look_for_fractions(fields, np.setdiff1d(camera[small], camera[~small]))
        if self._instants is None or not len(camera):
            return self._rig
        unscored = np.full(len(camera), np.nan, np.float32)
        given = {"frame": np.full(len(camera), self._frame), "score": fields.get("score", unscored)}
        self._instants.append({name: fields[name] for name in REQUIRED_FIELDS} | given)
        self._boxes += len(camera)
        count = len(self._instants)
        last = count == _CHECKS[-1] or self._boxes > _MAX_BOXES
        if last or count in (*self._early, *_CHECKS):
            table = {
                k: np.concatenate([one[k] for one in self._instants]) for k in self._instants[0]
            }
            self._check(pd.DataFrame(table), in_full=last or count in _CHECKS)
        if last:
            self._instants = None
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
            self._warn(quick_check(Recording(self._rig, table), False, True, self._ignore))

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
