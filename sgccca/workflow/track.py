"""Each box gets its person, and each person a path."""

import inspect
from dataclasses import asdict
from pathlib import Path

from sgccca.errors import counted, note
from sgccca.io.own_rig import Detections
from sgccca.pipeline.files import Outputs, track_files
from sgccca.pipeline.runner import Runner
from sgccca.report.text import unit_note
from sgccca.tracking.building import chosen_tracker
from sgccca.workflow.folder import RunFolder
from sgccca.workflow.step import Inputs, Result, Step, rig_part


class Track(Step):
    name = "track"
    outputs = {
        "tracks.csv": "every box, with its person",
        "trajectories.csv": "where each person was, and when",
        "people.csv": "one row for each person",
    }

    def __init__(self, run: RunFolder) -> None:
        super().__init__(run)
        self._runner = Runner(run.options.method, run.options.checkpoint)
        self._tracker = chosen_tracker(run.options.tracker)

    def inputs(self) -> Inputs:
        rig = rig_part(self.run.config(), without=["zones", "lines"])  # people.csv needs the area
        code = Path(inspect.getfile(type(self._tracker)))
        settings = rig, self.run.options.method, self._tracker.name
        return Inputs(settings, [*self._runner.inputs, code])

    def work(self) -> Result:
        detections, tracker = Detections(self.run.config()), self._tracker
        outputs = Outputs(*self.files)  # the step before has judged the rig
        found = track_files(detections, self._runner, outputs, tracker=tracker, ignore_faults=True)
        return asdict(found) | {"tracker": tracker.name}

    def summary(self, result: Result) -> str:
        people = counted(result["people"], "person", "people")
        return f"{people} in {counted(result['frames'], 'frame')}"

    def conclude(self, result: Result) -> None:
        if (unit := result["units_per_metre"]) and not self.run.config().units_per_metre:
            note(unit_note(unit))
