"""A rig that refining mends is refined, and one that stays plainly broken stops the run."""

import shlex

from sgccca.calibrate.rig_file import calibrated
from sgccca.check import Findings, check_rig
from sgccca.errors import note, warn
from sgccca.workflow.like import moves
from sgccca.workflow.step import SITE, Inputs, Result, Step, StepError, rig_part

_REFINABLE = {"rough_calibration", "ground_frame", "no_agreement"}


class FaultError(StepError):
    status = 1


class Check(Step):
    name = "check"
    on_rig = True

    def inputs(self) -> Inputs:
        return Inputs(rig_part(self.run.config(), without=SITE))

    def is_done(self, key: str) -> bool:
        """Refining changes the step's own inputs, so its result says which rig it is of."""
        return (self.run.journal.result_of(self.name) or {}).get("checked") == key

    def work(self) -> Result:
        findings, refined = self._refined(check_rig(self.run.rig_file))
        return findings.to_json() | {
            "checked": self.inputs().key(),
            "refined": refined,
            "fault_lines": list(map(str, findings.problems)),
            "advice_lines": list(map(str, findings.advice)),
        }

    def _refined(self, given: Findings) -> tuple[Findings, list[str]]:
        """The findings in the end, and the cameras that were replaced in the run's own rig."""
        if not (causes := [own for own in given.problems + given.advice if own.kind in _REFINABLE]):
            return given, []
        new, result = calibrated(self.run.config(), refine=True, max_offset=0, progress=True)
        refined = [name for name, own in result["cameras"].items() if own["status"] == "refined"]
        if not refined or not _is_better(findings := check_rig(new), given):
            return given, []
        self.run.rewrite(new)
        names = ", ".join(f'"{name}"' for name in refined)
        note(
            f"the calibration of {names} is refined in {self.run.rig_file}, in your ground "
            f"frame and unit, because the check found this: {causes[0].finding}"
        )
        return findings, refined

    def summary(self, result: Result) -> str:
        refined = f"refined {', '.join(result['refined'])}; " if result.get("refined") else ""
        return refined + self._verdict(result)

    def _verdict(self, result: Result) -> str:
        if result["problems"]:
            return "faulty"
        unsure = [name for name, own in result["cameras"].items() if not own["confirmed"]]
        return f"could not confirm {', '.join(unsure)}" if unsure else "no fault found"

    def conclude(self, result: Result) -> None:
        faults, ignored = result["fault_lines"], self.run.options.ignore_faults
        for line in moves(self.run, result) + result["advice_lines"] + (faults if ignored else []):
            warn(line)
        if faults and not ignored:
            raise FaultError(
                "\n  ".join(["the check found a fault:", *faults]) + "\nTracks would be wrong",
                f"correct {shlex.quote(str(self.run.rig_file))} and repeat this command, or add "
                "--ignore-faults",
            )
        for name, camera in result["cameras"].items():
            if not (camera["confirmed"] or faults):
                note(f'the check could not confirm camera "{name}" from what the others see')


def _is_better(new: Findings, old: Findings) -> bool:
    """Whether the cameras agree more, and a rig that had no fault still has none."""
    now, before = (sum(own.agreement or 0 for own in f.cameras.values()) for f in (new, old))
    return now > before and bool(old.problems or not new.problems)
