"""How the cost grows with ten times the frames, or ten times the people at one density.

Each row's baseline is a tenth of the work, so linear growth shows as a speed-up of 0.10.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import Timing, seconds
from sgccca.cli import main
from sgccca.io.own_rig.writer import write_rig
from sgccca.simulate import simulate

_FEW_FRAMES = 300
_FEW_PEOPLE = 50
_METRES_EACH = 7.0  # square metres of floor per person


def measure() -> Iterator[Timing]:
    with TemporaryDirectory() as scratch:
        rigs = [Path(scratch, name) for name in ("short", "long", "sparse", "crowded")]
        for rig, factor in zip(rigs, (1, 10), strict=False):
            write_rig(simulate(0, factor * _FEW_FRAMES), rig)
        for rig, factor in zip(rigs[2:], (1, 10), strict=True):
            people = factor * _FEW_PEOPLE
            write_rig(simulate(0, 10, people=people, area=_METRES_EACH * people, reach=60), rig)

        frames = f"{10 * _FEW_FRAMES:,} simulated frames"
        for name, command in _COMMANDS.items():
            yield _growth(f"`{name}`, {frames}", "a tenth of the frames", command, *rigs[:2])
        crowd = f"`associate`, ten frames of {10 * _FEW_PEOPLE} simulated people"
        yield _growth(crowd, "a tenth of the people", _COMMANDS["associate"], *rigs[2:])


def _growth(work: str, baseline: str, command: str, small: Path, large: Path) -> Timing:
    def timed(rig: Path) -> Callable[[], None]:
        def run() -> None:
            with TemporaryDirectory() as output, redirect_stdout(io.StringIO()) as said:
                words = [word.format(rig=rig, output=output) for word in command.split()]
                with redirect_stderr(said):
                    if main(words):
                        raise RuntimeError(said.getvalue())

        return run

    little = seconds(timed(small), 2)  # the first run also pays for imports
    return Timing(work, "run", seconds(timed(large), 1), baseline, little)


_COMMANDS = {
    "associate": "associate {rig} -o {rig}/people.csv --pairs {rig}/pairs.csv",
    "score": "score {rig}/pairs.csv --detections {rig}/detections.csv",
    "stress": "stress --test {rig}/pairs.csv --detections {rig}/detections.csv",
    "train": "train setup=rig data.rig={rig} trainer.max_epochs=5 callbacks.stress=null "
    "logger.mode=disabled output_dir={output}",
}
