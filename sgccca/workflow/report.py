"""The page, with all that the steps before it have said."""

from sgccca.pipeline.review import read_with
from sgccca.report.rig_page import write_rig_report
from sgccca.workflow.step import Inputs, Result, Step, rig_part


class Report(Step):
    name = "report"
    outputs = {"viewer.html": "watch who is who, in the cameras and on the map"}

    def inputs(self) -> Inputs:
        run = self.run
        return Inputs((rig_part(run.config()), run.said), read_with(run.path / "tracks.csv"))

    def work(self) -> Result:
        run, (page,) = self.run, self.files
        return write_rig_report(run.rig, run.path / "tracks.csv", page, earlier=run.remarks)

    def summary(self, result: Result) -> str:
        return f"{result['frames']:,} frames are in the viewer"
