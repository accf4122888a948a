"""The cameras that have no calibration get one, from the people whom they see."""

from sgccca.calibrate.rig_file import calibrated
from sgccca.errors import note, require_between
from sgccca.io.own_rig.config import RIG_FILE
from sgccca.utils.journal import RECOVERED
from sgccca.workflow.folder import RunFolder
from sgccca.workflow.step import Inputs, Result, Step, StepError


class Calibrate(Step):
    """It changes the rig in place, so it is done for as long as no camera lacks a calibration."""

    name = "calibrate"
    on_rig = True

    def __init__(self, run: RunFolder) -> None:
        super().__init__(run)
        require_between("--max-offset", run.options.max_offset, 0, 10_000)

    def inputs(self) -> Inputs | None:
        was_done = self.run.journal.result_of(self.name)
        return Inputs() if was_done or self.run.config().uncalibrated else None

    def is_done(self, key: str) -> bool:
        return not self.run.config().uncalibrated

    def work(self) -> Result:
        run = self.run
        new, result = calibrated(run.config(), max_offset=run.options.max_offset, progress=True)
        if some_placed := len(new.uncalibrated) < len(new.cameras):
            run.journal.set_owner(run.rig_file, RECOVERED)
            run.rewrite(new)
        if "error" in result:
            fix = (
                "leave that camera out, or add its"
                if some_placed
                else "you can also add each camera's"
            )
            raise StepError(
                f"{result['error']}\nThe boxes are kept in {self.folder}",
                f"{fix} calibration to rig.yaml there and repeat "
                "this command. With known points on the ground, see: sgccca calibrate -h",
            )
        return result | {"output": str(run.rig / RIG_FILE)}

    def summary(self, result: Result) -> str:
        return ", ".join(f"{name} {own['status']}" for name, own in result["cameras"].items())

    def conclude(self, result: Result) -> None:
        if all(camera["status"] == "recovered" for camera in result["cameras"].values()):
            note("the recovered cameras take people to be 1.7 m tall; all lengths rest on that")
