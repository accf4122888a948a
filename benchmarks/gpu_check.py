"""Runs the CUDA tests, then times a training on the GPU, captured and not, and on the CPU."""

import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from sgccca import InputError, cli
from sgccca.experiment.hardware import choose_device
from sgccca.io.runs import Run

_RUN = ("setup=S1", "trainer.max_epochs=20", "logger.mode=disabled", "callbacks.stress=null")
_ARI_TOLERANCE = 0.05  # the devices draw different dropout masks, so they differ as seeds do


def trial(accelerator: str, words: Sequence[str]) -> tuple[str, float, float]:
    """The device that the run used, its wall-clock seconds, and its test ARI."""
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        start = time.perf_counter()
        chosen = [f"trainer.accelerator={accelerator}", f"output_dir='{folder}'"]
        if status := cli.main(["train", *words, *chosen]):
            raise SystemExit(status)
        metrics = Run.read(Path(folder)).metrics
        return metrics["run"]["device"], time.perf_counter() - start, metrics["test"]["ari"]


def main() -> int:
    try:
        choose_device("cuda")  # else the tests would skip, and seem to pass
    except InputError as error:
        print(f"error: CUDA cannot be checked: {error}", file=sys.stderr)
        return 2
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q", "-m", "cuda", "tests"])
    trial("cuda", [*_RUN, "trainer.max_epochs=1"])  # downloads the data, and warms up
    runs = {
        "compile=cudagraphs": trial("cuda", [*_RUN, "compile=cudagraphs"]),
        "compile=false": trial("cuda", [*_RUN, "compile=false"]),
        "trainer.accelerator=cpu": trial("cpu", _RUN),
    }
    print(f"\npython train.py {' '.join(_RUN)}")
    for setting, (device, seconds, ari) in runs.items():
        print(f"{setting}, on {device}: {seconds:.0f} s, test ARI {ari:.3f}")
    aris = [ari for *_, ari in runs.values()]
    passed = tests.returncode == 0 and max(aris) - min(aris) <= _ARI_TOLERANCE
    print("The GPU agrees with the CPU." if passed else "The GPU does NOT agree with the CPU.")
    return int(not passed)


if __name__ == "__main__":
    raise SystemExit(main())
