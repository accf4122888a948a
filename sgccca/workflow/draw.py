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
        return f"the empty views of {counted(len(result['pictured']), 'camera')}"
