"""Which runs the results page needs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

LEAVE_ONE_OUT = {"S1": "Basketball", "S2": "Terrace", "S3": "Laboratory"}
PERMUTATIONS = ("BLT", "BTL", "LBT", "LTB", "TBL", "TLB")
SEEDS = (0, 1, 2)
FINE_TUNED = ("terrace_detr", "terrace_video", "cmc_fairmot", "cmc")  # RayLink, on either of:
PSEUDO_LABELS, TRUE_LABELS = "data.labels=pseudo", "data.labels=null"

_BASELINES = ("iterated_hungarian", "distance", "geometry_appearance")
_GEOMETRIC = ("raylink", *_BASELINES, "gnn_cca", "sgc", "sgc_plus")
_WITH_FEATURES = (*_GEOMETRIC, "self_mva", "mvmhat", "appearance")
_FULLY_CALIBRATED = (*_GEOMETRIC, "self_mva", "appearance_esc")
METHODS = {
    **dict.fromkeys(LEAVE_ONE_OUT, _GEOMETRIC),
    **dict.fromkeys(("terrace_video", "terrace_detr"), _WITH_FEATURES),
    **dict.fromkeys(("wildtrack", "wildtrack_detections", "mvor"), _FULLY_CALIBRATED),
}

# Where a method's own schedule would take minutes of one core, it gets a shorter one.
_SCHEDULES = {
    **{("sgc", setup): "trainer.max_epochs=20" for setup in (*LEAVE_ONE_OUT, *PERMUTATIONS)},
    ("sgc", "wildtrack"): "trainer.max_epochs=50",
    ("sgc", "wildtrack_detections"): "trainer.max_epochs=20",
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
    variant: str = ""  # further arguments, in place of any shorter schedule
    weights: "Run | None" = None  # it evaluates that run's checkpoint

    @property
    def schedule(self) -> str:
        return "" if self.variant else _SCHEDULES.get((self.method, self.setup), "")

    @property
    def arguments(self) -> list[str]:
        chosen = [f"setup={self.setup}", f"method={self.method}", f"seed={self.seed}"]
        return [*chosen, *self.schedule.split(), *self.variant.split()]

    @property
    def folder(self) -> str:
        """Named by all its arguments, so that a changed plan never reuses an old result."""
        return "-".join(re.sub(r"^\w+=|\w+\.", "", w).replace("=", "_") for w in self.arguments)

    def words(self, runs: Path) -> list[str]:
        """The command line of `sgccca`. Without a variant, RayLink keeps its shipped weights."""
        words = [*self.arguments, "logger.mode=disabled", f"output_dir='{runs / self.folder}'"]
        if self == DEFAULT_TRACKER:
            return ["evaluate", *words, "callbacks.stress=null"]
        if self.variant != PSEUDO_LABELS:
            words.append("tracker=kalman")  # a strong tracker would hide the methods' differences
        if self.weights:
            return ["evaluate", *words, f"checkpoint='{runs / self.weights.folder / 'best.ckpt'}'"]
        if self != Run(self.setup, self.method) or self.setup not in METHODS:
            words += ["callbacks.stress=null", "metrics.tracking=null"]  # the page shows neither
        return ["evaluate" if (self.method, self.variant) == ("raylink", "") else "train", *words]


def papers_schedule(setup: str) -> Run:
    """`python train.py setup=S1`. The other rows of `sgc` are shorter, and do about as well."""
    return Run(setup, "sgc", variant="trainer.max_epochs=200")


def papers_protocol(setup: str) -> Run:
    return Run(setup, "sgc", variant="protocol=paper trainer.max_epochs=200")


DEFAULT_TRACKER = Run("terrace_detr", "raylink", variant="tracker=default")

# What sgc_plus is trained without, in turn.
WITHOUT = {
    "the rays": "method.rays=false",
    "a second neighbour": "method.neighbours=1",
    "exclusive clusters": "method.exclusive=false",
    "augmentation": "method.augment=false",
    "the hierarchy": "method.levels=1",
}

# SGC-CCA's Fig. 3, and Tables 2 to 4 of "Ranking vs. Assignment".
STEPS = [
    Run("S1", "sgc", seed, f"method.steps={steps} trainer.max_epochs=5")
    for steps in (1, 2, 3, 4)
    for seed in SEEDS
]
ABLATIONS = Run(
    "wildtrack",
    "self_mva",
    variant="pair_protocol=test_to_test callbacks.stress.ablations=true",
    weights=Run("wildtrack", "self_mva"),
)


def runs() -> Iterator[Run]:
    for setup, methods in METHODS.items():
        yield from (Run(setup, method) for method in methods)
    for setup in LEAVE_ONE_OUT:
        yield from (Run(setup, m, seed) for m in ("sgc", "sgc_plus") for seed in SEEDS[1:])
        yield from (Run(setup, "sgc_plus", variant=switch) for switch in WITHOUT.values())
        yield from (papers_schedule(setup), papers_protocol(setup))
    yield from (Run(setup, "sgc") for setup in PERMUTATIONS)
    for setup in FINE_TUNED:
        if setup not in METHODS:  # else the shipped weights have been listed above
            yield Run(setup, "raylink")
        for labels in (PSEUDO_LABELS, TRUE_LABELS):
            yield from (Run(setup, "raylink", seed, labels) for seed in SEEDS)
    yield from (DEFAULT_TRACKER, *STEPS, ABLATIONS)
