"""A rig that is plainly broken stops the run."""

import shlex

from sgccca.check import check_rig
from sgccca.errors import note, warn
from sgccca.workflow.like import moves
from sgccca.workflow.step import SITE, Inputs, Result, Step, StepError, rig_part


class FaultError(StepError):
    status = 1


class Check(Step):
    name = "check"
    on_rig = True

    def inputs(self) -> Inputs:
        return Inputs(rig_part(self.run.config(), without=SITE))

    def work(self) -> Result:
        findings = check_rig(self.run.rig_file)
        return findings.to_json() | {
            "fault_lines": list(map(str, findings.problems)),
            "advice_lines": list(map(str, findings.advice)),
        }

    def summary(self, result: Result) -> str:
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
