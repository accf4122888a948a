"""Arguments that make a real run take a second, and the way to read its result."""

import json

QUICK = [
    "logger.mode=disabled",
    "callbacks.stress=null",
    "metrics.tracking=null",
    "trainer.enable_progress_bar=false",
]
SMALL = [
    *QUICK,
    "setup.recordings.rigs={train:3,val:1,test:1}",
    "setup.recordings.frames=20",
    "trainer.max_epochs=3",
]


def metrics_of(folder):
    return json.loads((folder / "metrics.json").read_text())


def results_of(folder):
    """Without what differs between two runs that are the same."""
    return metrics_of(folder) | dict.fromkeys(["seconds", "finished"])
