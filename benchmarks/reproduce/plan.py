"""Which runs the results page needs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

LEAVE_ONE_OUT = {"S1": "Basketball", "S2": "Terrace", "S3": "Laboratory"}
PERMUTATIONS = ("BLT", "BTL", "LBT", "LTB", "TBL", "TLB")
SEEDS = (0, 1, 2)

_GEOMETRIC = ("distance", "iterated_hungarian", "raylink", "geometry_appearance", "gnn_cca", "sgc")
METHODS = {
    **dict.fromkeys(LEAVE_ONE_OUT, _GEOMETRIC),
    "terrace_video": (*_GEOMETRIC, "appearance", "mvmhat", "self_mva"),
    "wildtrack": (*_GEOMETRIC, "appearance_esc", "self_mva"),
    "wildtrack_detections": (*_GEOMETRIC, "appearance_esc", "self_mva"),
    "mvor": (*_GEOMETRIC, "appearance_esc", "self_mva"),
}

# Where a method's own schedule would take over three minutes of one core, it gets a shorter one.
_SCHEDULES = {
    **{("sgc", setup): "trainer.max_epochs=20" for setup in (*LEAVE_ONE_OUT, *PERMUTATIONS)},
    ("sgc", "wildtrack"): "trainer.max_epochs=50",
    ("sgc", "wildtrack_detections"): "trainer.max_epochs=50",
    **{("gnn_cca", setup): "trainer.max_epochs=10" for setup in LEAVE_ONE_OUT},
    ("gnn_cca", "wildtrack"): "trainer.max_epochs=10 training.batch_size=4",
    ("gnn_cca", "wildtrack_detections"): "trainer.max_epochs=4 training.batch_size=2",
    ("self_mva", "wildtrack_detections"): "trainer.max_epochs=20",
}


@dataclass(frozen=True)
class Run:
    setup: str
    method: str
    seed: int = 0
    protocol: str = "held_out"

    @property
    def schedule(self) -> str:
        return _SCHEDULES.get((self.method, self.setup), "")

    @property
    def words(self) -> list[str]:
        """The arguments of `sgccca`. RayLink keeps its shipped weights."""
        command = "evaluate" if self.method == "raylink" else "train"
        choices = [f"{key}={value}" for key, value in vars(self).items()]
        words = [command, *choices, *self.schedule.split()]
        # The page shows the stress test of one run per method and set.
        shown = self.setup in METHODS and self == Run(self.setup, self.method)
        return words if shown else [*words, "callbacks.stress=null"]

    @property
    def folder(self) -> str:
        """Named by all its arguments, so that a changed plan never reuses an old result."""
        return "-".join(
            re.sub(r"^\w+=|\w+\.", "", word).replace("=", "_") for word in self.words[1:]
        )


def runs() -> Iterator[Run]:
    for setup in LEAVE_ONE_OUT:
        yield from (Run(setup, "sgc", seed) for seed in SEEDS[1:])
        yield Run(setup, "sgc", protocol="paper")
    yield from (Run(setup, "sgc") for setup in PERMUTATIONS)
    for setup, methods in METHODS.items():
        yield from (Run(setup, method) for method in methods)
