"""What a check says: to a person, and as JSON."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Problem:
    camera: str
    kind: str  # stable, for scripts; docs/check.md lists them
    cause: str
    fix: str
    details: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f'camera "{self.camera}": {self.cause}; {self.fix}'

    def to_json(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k != "details"} | self.details


@dataclass(frozen=True)
class Standing:
    """One camera's figures, measured with the other cameras' faults mended."""

    boxes: int
    agreement: float | None = None  # from 0, no better than chance, to 1
    confirmed: bool = False  # whether other cameras agree with it beyond doubt
    advice: str | None = None  # on what is no fault, but could be better


@dataclass(frozen=True)
class Findings:
    cameras: dict[str, Standing]
    problems: list[Problem]

    def to_json(self) -> dict[str, Any]:
        faulty = {problem.camera for problem in self.problems}
        return {
            "cameras": {
                name: {"ok": name not in faulty, **vars(standing)}
                for name, standing in self.cameras.items()
            },
            "problems": [problem.to_json() for problem in self.problems],
        }

    def __str__(self) -> str:
        faulty = {problem.camera for problem in self.problems}
        width = max(map(len, ["camera", *self.cameras]))
        lines = [f"{'camera':{width}}  {'boxes':>9}  agreement"]
        for name, standing in self.cameras.items():
            share = "" if standing.agreement is None else f"{standing.agreement:.0%}"
            verdict = "ok" if standing.confirmed else "too little evidence to confirm it"
            verdict += f", but {standing.advice}" if standing.advice else ""
            verdict = "FAULT" if name in faulty else verdict
            lines.append(f"{name:{width}}  {standing.boxes:9,}  {share:>9}  {verdict}")
        for problem in self.problems:
            lines += ["", f'Camera "{problem.camera}": {problem.cause}.', f"  Fix: {problem.fix}."]
        return "\n".join(lines if self.problems else [*lines, "", "No fault found."])
