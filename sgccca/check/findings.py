"""What a check says: to a person, and as JSON."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Problem:
    """One camera's fault: its likely cause, the fix, and `details` that depend on the `kind`."""

    camera: str
    kind: str  # stable, for scripts; docs/check.md lists them
    cause: str
    fix: str
    details: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f'camera "{self.camera}": {self.cause}; {self.fix}'

    def to_json(self) -> dict[str, Any]:
        """The fields and the details, in one flat object."""
        return {k: v for k, v in vars(self).items() if k != "details"} | self.details


@dataclass(frozen=True)
class CameraStatus:
    """One camera's figures, measured with the other cameras' faults corrected."""

    boxes: int
    agreement: float | None = None  # from 0, no better than chance, to 1
    confirmed: bool = False  # whether other cameras agree with it significantly
    advice: str | None = None  # on what is no fault, but could be better


@dataclass(frozen=True)
class Findings:
    """The result of `check`: each camera's figures by name, and the faults, if any."""

    cameras: dict[str, CameraStatus]
    problems: list[Problem]

    def to_json(self) -> dict[str, Any]:
        """What `sgccca check --json` prints."""
        faulty = {problem.camera for problem in self.problems}
        cameras = {name: {"ok": name not in faulty, **vars(s)} for name, s in self.cameras.items()}
        return {"cameras": cameras, "problems": [problem.to_json() for problem in self.problems]}

    def __str__(self) -> str:
        faulty = {problem.camera for problem in self.problems}
        width = max(map(len, ["camera", *self.cameras]))
        lines = [f"{'camera':{width}}  {'boxes':>9}  agreement"]
        for name, status in self.cameras.items():
            share = "" if status.agreement is None else f"{status.agreement:.0%}"
            verdict = "ok" if status.confirmed else "too little evidence to confirm it"
            verdict += f", but {status.advice}" if status.advice else ""
            verdict = "FAULT" if name in faulty else verdict
            lines.append(f"{name:{width}}  {status.boxes:9,}  {share:>9}  {verdict}")
        for problem in self.problems:
            lines += ["", f'Camera "{problem.camera}": {problem.cause}.', f"  Fix: {problem.fix}."]
        return "\n".join(lines if self.problems else [*lines, "", "No fault found."])
