"""The page on which the user draws the area, zones and lines."""

from sgccca.errors import counted
from sgccca.report.drawing import write_drawing_page
from sgccca.workflow.step import Inputs, Result, Step, rig_part


class Draw(Step):
    name = "draw"
    outputs = {"draw.html": "draw the area, zones and lines here"}

    def inputs(self) -> Inputs:
        return Inputs((rig_part(self.run.config(), without=["embeddings"]), self.run.rig))

    def work(self) -> Result:
        return write_drawing_page(self.run.config(), *self.files)

    def summary(self, result: Result) -> str:
        views = len(result["pictured"])
        return counted(views, "empty view") if views else "a map, as no camera has pictures"
