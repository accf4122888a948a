"""What `calibrate` found, and how far to trust it."""

from dataclasses import dataclass
from typing import Literal

from sgccca.calibrate.problems import ProblemKind
from sgccca.geometry.rig import Camera


@dataclass(frozen=True)
class Verdict:
    """One camera's outcome. If "kept" or "failed", it has the calibration that it came with."""

    name: str
    status: Literal["recovered", "refined", "kept", "failed"]
    quality: float | None  # share of its visits to shared ground confirmed beyond chance, 0 to 1
    visits: int | None  # how many were confirmed; both are None if it joined no other camera
    problem: ProblemKind | None


@dataclass(frozen=True, eq=False)
class Calibration:
    cameras: tuple[Camera, ...]  # in the user's ground frame and unit if any, else in metres
    verdicts: tuple[Verdict, ...]
    groups: tuple[tuple[str, ...], ...]  # of cameras that confirm each other

    @property
    def complete(self) -> bool:
        return all(verdict.status != "failed" for verdict in self.verdicts)

    @property
    def messages(self) -> list[str]:
        """Everything that the user should know, each as "cause; fix". Empty if all is well."""
        messages = []
        for problem in ProblemKind:
            if names := [f'"{v.name}"' for v in self.verdicts if v.problem is problem]:
                who = f"camera {names[0]}" if len(names) == 1 else f"each of {', '.join(names)}"
                messages.append(f"{who} {'; '.join(problem.value)}")
        if len(self.groups) > 1:
            listed = " | ".join(", ".join(group) for group in self.groups)
            messages.append(
                f"the cameras form {len(self.groups)} separate groups that share no ground "
                f"({listed}); if they do overlap, record more people where they do"
            )
        return messages
