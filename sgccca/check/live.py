"""The check for a live system, which is given one instant at a time and never has to wait.

The check takes some tenths of a second. A thread would hold Python's lock for most of that, and
slow the caller just as much, so each check runs in a process of its own, at a low priority.
"""

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from threading import Thread

import numpy as np
import pandas as pd

from sgccca.calibrate.views import views_of
from sgccca.check.checking import quick_check
from sgccca.check.faults.boxes import fractions
from sgccca.check.findings import Problem
from sgccca.core.recording import REQUIRED_FIELDS, Recording
from sgccca.errors import warn
from sgccca.geometry.rig import Rig

Fields = Mapping[str, np.ndarray]

_FIRST_CHECKS = (32, 256, 1024)  # instants with boxes; then at twice the count each time
_HARMLESS = ("raw_boxes", "not_people")  # kinds after which checking goes on
_LONGEST_WAIT = 16_384  # instants between checks
_MAX_INSTANTS, _MAX_BOXES = 1024, 30_000  # the latest, which are kept
# The path comes first, so that the process finds the very sgccca that its parent has.
_PROGRAM = f"""
import os, sys
hasattr(os, "nice") and os.nice(10)
sys.path[:] = sys.argv[1:]
from {__name__} import _serve
_serve()
"""


class LiveCheck:
    """Gives each of `require_sound`'s warnings once, at the first instant after it was found.

    It checks the latest instants ever more seldom, and no more once it has found a fault.

    Args:
        harmless: As for `require_sound`.
    """

    def __init__(self, harmless: Collection[str] = ()) -> None:
        self._harmless = harmless
        self._instants: deque[Fields] = deque()
        self._boxes, self._count, self._frame = 0, 0, -1
        self._due: float = _FIRST_CHECKS[0]
        self._running: _Process | None = None
        self._said: set[tuple[str | None, str]] = set()

    def see(self, fields: Fields, rig: Rig) -> None:
        """The next instant's `camera`, `x`, `y`, `w`, `h` and `score`, and its rig in metres."""
        self._rig, self._frame = rig, self._frame + 1
        if self._running and not self._running.is_alive():
            self._conclude(self._running)
        camera, small = fields["camera"], fields["h"] <= 2
        if small.any() and (None, "wrong_resolution") not in self._said:
            self._look_for_fractions(fields, np.setdiff1d(camera[small], camera[~small]))
        if self._due == np.inf or not len(camera):
            return
        unscored = np.full(len(camera), np.nan, np.float32)
        given = {"frame": np.full(len(camera), self._frame), "score": fields.get("score", unscored)}
        self._instants.append({name: fields[name] for name in REQUIRED_FIELDS} | given)
        self._boxes += len(camera)
        self._count += 1
        while len(self._instants) > _MAX_INSTANTS or self._boxes > _MAX_BOXES:
            self._boxes -= len(self._instants.popleft()["camera"])
        if self._count >= self._due and not self._running:
            later = (count for count in _FIRST_CHECKS if count > self._count)
            self._due = next(later, self._count + min(self._count, _LONGEST_WAIT))
            self._running = _Process(rig, list(self._instants), self._harmless)

    def finish(self) -> None:
        """After the last instant: do here and now the check that is still under way, if any."""
        running, self._running = self._running, None
        if running and running.pid == os.getpid():
            running.cancel()
            self._warn(quick_check(_recording(self._rig, self._instants), self._harmless))

    def _conclude(self, done: "_Process") -> None:
        self._running = None
        if done.found is None:
            self._due = np.inf
            warn(f"the rig is no longer checked while live ({done.failure})", lasting=False)
            return
        is_broken = any(problem.kind not in _HARMLESS for problem in done.found)
        if is_broken and self._count >= _FIRST_CHECKS[-1]:
            self._due = np.inf
        self._warn(done.found)

    def _look_for_fractions(self, fields: Fields, cameras: np.ndarray) -> None:
        names = self._rig.names
        if all((names[camera], "wrong_resolution") in self._said for camera in cameras):
            return
        table = pd.DataFrame({name: fields[name] for name in REQUIRED_FIELDS})
        views = [view for view in views_of(Recording(self._rig, table)) if len(view)]
        found = [correction.problem for view in views for correction in fractions(view)]
        self._warn([found[0].shared()] if len(found) == len(views) > 1 else found)

    def _warn(self, problems: list[Problem]) -> None:
        for problem in problems:
            if not {(problem.camera, problem.kind), (None, problem.kind)} & self._said:
                self._said.add((problem.camera, problem.kind))
                warn(str(problem))


class _Process(Thread):
    """One check in another process, and the thread that waits for it.

    It is no `multiprocessing` process, since that would run the user's script a second time.
    """

    def __init__(self, rig: Rig, instants: Sequence[Fields], harmless: Collection[str]) -> None:
        super().__init__(daemon=True)
        self._task, self.pid = (rig, instants, harmless), os.getpid()
        self._child: subprocess.Popen[bytes] | None = None
        self._is_cancelled = False
        self.found: list[Problem] | None = None
        self.failure = "its process was ended"
        self.start()

    def run(self) -> None:
        rig, instants, harmless = self._task
        command, pipe = [sys.executable, "-c", _PROGRAM, *sys.path], subprocess.PIPE
        if not sys.executable or getattr(sys, "frozen", False):  # it would start the user's program
            self.failure = "this program has no Python to start"
            return
        one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
        try:
            self._child = child = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=pipe, env=one_thread, process_group=0
            )
            if self._is_cancelled:
                child.kill()
            answer, said = child.communicate(pickle.dumps((_recording(rig, instants), harmless)))
        except OSError as error:
            self.failure = str(error)
            return
        if child.returncode == 0:
            self.found = pickle.loads(answer)
        elif lines := said.decode(errors="replace").splitlines():
            self.failure = lines[-1]

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._child:
            with suppress(OSError):
                self._child.kill()


def _recording(rig: Rig, instants: Sequence[Fields]) -> Recording:
    columns = {name: np.concatenate([one[name] for one in instants]) for name in instants[0]}
    return Recording(rig, pd.DataFrame(columns))


def _serve() -> None:
    """The other process. What it unpickles comes from its parent alone."""
    pickle.dump(quick_check(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
