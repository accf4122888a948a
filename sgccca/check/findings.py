"""What a check says: to a person, and as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

ROUGH = "rough_calibration"  # the kind of what `calibrate --refine` mends

_UNCONFIRMED = (
    "The rig is not confirmed: each camera must see people who walk where its view overlaps "
    "another camera's.\nIf they do, and agreement is still low, try sgccca calibrate --refine."
)


@dataclass(frozen=True)
class Problem:
    """A fault: its likely cause, the fix, and `details` that depend on the `kind`."""

    camera: str | None  # None if it is the whole rig's, and no camera is to blame
    kind: str  # stable, for scripts; `sgccca check --help` lists them
    cause: str
    fix: str
    details: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.finding}; {self.fix}"

    @property
    def finding(self) -> str:
        return self.cause if self.camera is None else f'camera "{self.camera}": {self.cause}'

    def shared(self) -> Self:
        """One camera's fault as that of them all."""
        return replace(self, camera=None, cause=f"every camera has the same fault: {self.cause}")

    def to_json(self) -> dict[str, Any]:
        """The fields and the details, in one flat object."""
        return {k: v for k, v in vars(self).items() if k != "details"} | self.details


@dataclass(frozen=True, eq=False)
class Timing:
    """How a message names a moment: by its frame, or by time if the rig is matched by that."""

    by_time: bool = False
    frames: Sequence[int] | np.ndarray = ()  # rising
    seconds: Sequence[float] | np.ndarray = ()  # of each, from the start

    def at(self, frame: int) -> str:
        if self.by_time and len(self.frames):
            return f"about {np.interp(frame, self.frames, self.seconds):,.1f} s into the recording"
        return f"about frame {frame:,}"

    def count(self, frames: int) -> str:
        unit = "instant" if self.by_time else "frame"
        return f"{abs(frames):,} {unit}{'' if abs(frames) == 1 else 's'}"


@dataclass(frozen=True)
class CameraStatus:
    """One camera's figures, measured with the other cameras' faults corrected."""

    boxes: int
    agreement: float | None = None  # from 0, no better than chance, to 1
    confirmed: bool = False  # whether other cameras agree with it significantly
    advice: str | None = None  # on what is no fault, but could be better


@dataclass(frozen=True)
class Findings:
    """The result of `check`: each camera's figures by name, the faults, and advice."""

    cameras: dict[str, CameraStatus]
    problems: list[Problem]
    advice: list[Problem] = field(default_factory=list)  # no faults, but they cost accuracy

    @property
    def confirmed(self) -> bool:
        """Whether there is no fault, and every camera's boxes show that it agrees with others."""
        return not self.problems and all(status.confirmed for status in self.cameras.values())

    def to_json(self) -> dict[str, Any]:
        """What `sgccca check --json` prints."""
        faulty = {problem.camera for problem in self.problems}
        return {
            "confirmed": self.confirmed,
            "cameras": {k: {"ok": k not in faulty, **vars(s)} for k, s in self.cameras.items()},
            "problems": [problem.to_json() for problem in self.problems],
            "advice": [problem.to_json() for problem in self.advice],
        }

    def __str__(self) -> str:
        faulty = {problem.camera for problem in self.problems}
        width = max(map(len, ["camera", *self.cameras]))
        lines = [f"{'camera':{width}}  {'boxes':>9}  agreement"]
        explained = None in faulty or self.advice
        unconfirmed = "see below" if explained else "not confirmed"
        for name, status in self.cameras.items():
            share = "" if status.agreement is None else f"{status.agreement:.0%}"
            verdict = "ok" if status.confirmed else unconfirmed
            verdict += f", but {status.advice}" if status.advice else ""
            verdict = "FAULT" if name in faulty else verdict
            lines.append(f"{name:{width}}  {status.boxes:9,}  {share:>9}  {verdict}")
        for problems, label in ((self.problems, "Fix"), (self.advice, "Advice")):
            for problem in problems:
                finding = problem.finding[0].upper() + problem.finding[1:]
                lines += ["", f"{finding}.", f"  {label}: {problem.fix}."]
        if self.problems or self.advice:
            return "\n".join(lines)
        if self.confirmed:
            return "\n".join([*lines, "", "No fault found."])
        return "\n".join([*lines, "", _UNCONFIRMED])
