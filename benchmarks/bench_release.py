"""SGC-CCA beside version 0.2, in CPU seconds: S1's training, and from boxes to clusters.

It needs the EPFL sets and the repository's history. For a shorter training than the paper's:
`python -m benchmarks.bench_release EPOCHS`.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

_RELEASE = "f689079"
_REPOSITORY = Path(__file__).resolve().parent.parent
_RUN = ("setup=S1", "logger.mode=disabled", "callbacks.stress=null", "metrics.tracking=null")


def measure(epochs: int = 200) -> Iterator[Any]:
    from benchmarks.timing import Timing
    from sgccca.utils.files import data_root

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if not unpack_release(folder / "release"):
            print(f"Skipped: this checkout does not have commit {_RELEASE}", file=sys.stderr)
            return

        def in_version(root: Path, *call: Any) -> float:
            found = {"PYTHONPATH": str(root), "SGCCCA_DATA": str(data_root().resolve())}
            words = [sys.executable, "-P", __file__, "--call", json.dumps(call)]
            environment = {**os.environ, **found, "OMP_NUM_THREADS": "1"}
            return float(subprocess.check_output(words, env=environment, cwd=folder))

        versions = {"now": _REPOSITORY, "before": folder / "release"}
        same_frames = {"now": ["setup.split.validation=last_tenth"], "before": []}
        now, before = (
            in_version(
                root,
                "_train",
                f"trainer.max_epochs={epochs}",
                f"output_dir={name}",
                *same_frames[name],
            )
            for name, root in versions.items()
        )
        yield Timing(f"Training SGC-CCA on S1, {epochs} epochs", "run", now, "version 0.2", before)
        now, before = (
            in_version(root, "_cluster", "before/best.ckpt") for root in versions.values()
        )
        yield Timing(
            "SGC-CCA from boxes to clusters, EPFL-Terrace", "scene", now, "version 0.2", before
        )


def unpack_release(folder: Path) -> bool:
    """As it is installed, with its three outer folders inside the package."""
    archive = subprocess.run(["git", "archive", _RELEASE], cwd=_REPOSITORY, capture_output=True)
    if archive.returncode == 0:
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        for part in ("conf", "datamodules", "lightning_modules"):
            (folder / part).rename(folder / "sgccca" / part)
    return archive.returncode == 0


# These two run in a process of their own, with either version as `sgccca`.
def _train(*words: str) -> float:
    """All of `Trainer.fit`: the graphs, the steps, and each epoch's validation and checkpoints."""
    from lightning import Trainer

    from sgccca.cli import main

    fit, clock = Trainer.fit, []

    def timed(*arguments: Any, **options: Any) -> None:
        clock.append(time.process_time())
        fit(*arguments, **options)
        clock.append(time.process_time())

    Trainer.fit = timed  # type: ignore[method-assign]
    with redirect_stdout(io.StringIO()):
        if status := main(["train", *_RUN, "trainer.enable_progress_bar=false", *words]):
            raise SystemExit(status)
    return clock[1] - clock[0]


def _cluster(checkpoint: str) -> float:
    import torch

    from sgccca.core.scenes import labelled_batches
    from sgccca.io.epfl import terrace
    from sgccca.methods.checkpoint import load_method
    from sgccca.utils.files import data_root

    recording, model, times = terrace(data_root()), load_method(checkpoint), []
    for _ in range(5):
        start = time.process_time()
        with torch.inference_mode():
            for batch, _ in labelled_batches([recording], model.pairs_per_batch):
                model(model.connect(batch))
        times.append(time.process_time() - start)
    return min(times) / len(recording.frames)


if __name__ == "__main__":
    if sys.argv[1] == "--call":
        function, *arguments = json.loads(sys.argv[2])
        print(globals()[function](*arguments))
    else:
        print(*measure(int(sys.argv[1])), sep="\n")
