"""How well the boxes alone calibrate a rig: `python -m benchmarks.calibration_study [PART ...]`.

Every figure is RayLink's. Identities are used to score, and to say which rigs overlap enough.
"""

import argparse
import itertools
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from scipy.sparse.csgraph import connected_components

from benchmarks.faults import spoil_homographies
from benchmarks.scored import answers, updated
from sgccca.calibrate import Calibration, calibrate
from sgccca.calibrate.calibration import complete_rig, uncalibrated
from sgccca.core.recording import Recording
from sgccca.geometry.rig import Rig
from sgccca.io import epfl, mvor, wildtrack
from sgccca.methods import method_class
from sgccca.metrics.assignment import AssignmentMetrics, best_threshold
from sgccca.metrics.clustering import ClusteringMetrics
from sgccca.simulate import Simulation, simulate_with_truth
from sgccca.utils.files import data_root

_SHARED_SECONDS = 60  # of people seen by both at once, for two cameras to overlap enough
_TOLERANCE = 0.02  # of ARI
_MANY_HIDDEN = 0.4  # share of feet: the least in the simulator's furnished rooms
_RIGS_WITH_OFFSETS = 30
_SCORED_FRAMES = 100
_IN_TIME_ORDER = {  # training and validation frames; the rest are for testing
    wildtrack.wildtrack: (288, 72),
    wildtrack.wildtrack_detections: (230, 58),
    mvor.mvor: (513, 128),
}


def main() -> None:
    parts = {"real": _real, "degraded": _degraded, "offsets": _offsets, "simulated": _simulated}
    parser = argparse.ArgumentParser("python -m benchmarks.calibration_study")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--rigs", type=int, default=200, help="simulated ones with enough overlap")
    parser.add_argument("--first-seed", type=int, default=0, help="develop on 1000 and up")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    if arguments.rigs < 1 or arguments.first_seed < 0:
        parser.error("give --rigs from 1 and --first-seed from 0")
    torch.set_num_threads(1)
    with torch.inference_mode():
        for part in arguments.parts or parts:
            for line in parts[part](arguments):
                print(line, flush=True)
            print()


def _real(_: argparse.Namespace) -> Iterator[str]:
    yield "| Set | Published | Recovered | Published, refined | Lowest quality | CPU seconds |"
    yield "|---|--:|--:|--:|--:|--:|"
    for read in (epfl.terrace, epfl.laboratory, epfl.basketball, *_IN_TIME_ORDER):
        train = validation = test = recording = read(data_root())
        if read in _IN_TIME_ORDER:
            parts = np.split(recording.frames, np.cumsum(_IN_TIME_ORDER[read]))
            train, validation, test = map(recording.at_frames, parts)
        recovered, seconds = _timed(uncalibrated(train))
        cells = []
        for rig in (test.rig, complete_rig(recovered), complete_rig(calibrate(train, refine=True))):
            cells.append(f"{100 * _ari(test, rig):.1f}")
            if read in _IN_TIME_ORDER:
                cells[-1] += f" ({100 * _accuracy(validation, test, rig):.1f})"
        quality = min(verdict.quality or 0 for verdict in recovered.verdicts)
        note = ", warned" if recovered.messages else ""
        yield f"| {recording.name} | {' | '.join(cells)} | {quality:.2f}{note} | {seconds:.1f} |"


def _degraded(_: argparse.Namespace) -> Iterator[str]:
    recording = epfl.terrace(data_root())
    yield "| Seed | As published | Degraded | Refined |"
    yield "|--:|--:|--:|--:|"
    published = _ari(recording, recording.rig)
    for seed in range(5):
        poor = spoil_homographies(recording, 1.0, seed)
        refined = complete_rig(calibrate(poor, refine=True))
        scores = published, _ari(recording, poor.rig), _ari(recording, refined)
        yield f"| {seed} | {' | '.join(f'{100 * score:.1f}' for score in scores)} |"


def _offsets(arguments: argparse.Namespace) -> Iterator[str]:
    rows, rigs = [], min(arguments.rigs, _RIGS_WITH_OFFSETS)
    for seed, simulation in itertools.islice(_overlapping(arguments.first_seed), rigs):
        recording, table = uncalibrated(simulation.recording), simulation.recording.table
        late = np.random.default_rng(seed).integers(-25, 26, len(recording.rig))
        table = table.assign(frame=table["frame"] + late[table["camera"]])
        found = calibrate(replace(recording, table=table))
        error = np.array([camera.frame_offset for camera in found.cameras]) - late
        for group in found.groups:
            own = error[np.isin(recording.rig.names, group)]
            rows += [(simulation.conditions.fps, abs(e - np.sort(own)[len(own) // 2])) for e in own]
    yield "| Frames a second | Cameras joined | Exact | Within a frame | Largest error, frames |"
    yield "|--:|--:|--:|--:|--:|"
    for fps, errors in pd.DataFrame(rows, columns=["fps", "error"]).groupby("fps")["error"]:
        counts = len(errors), (errors == 0).sum(), (errors <= 1).sum(), errors.max()
        yield f"| {fps:.0f} | {' | '.join(map(str, counts))} |"


def _simulated(arguments: argparse.Namespace) -> Iterator[str]:
    outcomes, times = [], []
    for seed, simulation in itertools.islice(_overlapping(arguments.first_seed), arguments.rigs):
        recording, conditions = simulation.recording, simulation.conditions
        found, seconds = _timed(uncalibrated(recording))
        frames = recording.frames
        scored = recording.at_frames(frames[:: max(len(frames) // _SCORED_FRAMES, 1)])
        ours, true = _ari(scored, complete_rig(found)), _ari(scored, simulation.rig)
        furnished = conditions.hidden_feet >= _MANY_HIDDEN
        outcomes.append((ours >= true - _TOLERANCE, bool(found.messages), furnished))
        times.append(seconds)
        if not outcomes[-1][0]:
            problems = sorted({v.problem.name.lower() for v in found.verdicts if v.problem})
            yield (
                f"Seed {seed}: ARI {ours:.3f} against {true:.3f}; {conditions.cameras} cameras, "
                f"{conditions.area:.0f} m², {conditions.hidden_feet:.0%} of feet hidden; "
                + (f"warned {' '.join(problems)}" if found.messages else "NO WARNING")
            )
    yield f"\n{len(times)} rigs among seeds {arguments.first_seed} to {seed}; CPU seconds a rig: "
    yield f"median {np.median(times):.1f}, largest {max(times):.1f}\n"
    good, warned, furnished = np.array(outcomes).T
    yield "| Feet hidden | Rigs | Recovered | Missed, and said so | Missed, without a warning |"
    yield "|---|--:|--:|--:|--:|"
    for name, rigs in (("Any", np.ones_like(good)), ("Under 40%", ~furnished), ("More", furnished)):
        counts = (
            rigs.sum(),
            *((rigs & kind).sum() for kind in (good, ~good & warned, ~good & ~warned)),
        )
        yield f"| {name} | {' | '.join(map(str, counts))} |"


def _overlapping(first_seed: int) -> Iterator[tuple[int, Simulation]]:
    """Broad rigs of one to three minutes whose cameras are all linked by enough overlap."""
    for seed in itertools.count(first_seed):
        rng = np.random.default_rng([seed, 1])
        fps = float(rng.choice([2, 5, 10, 25]))
        simulation = simulate_with_truth(seed, int(fps * rng.uniform(60, 180)), "broad", fps=fps)
        recording = simulation.recording
        assert recording.identity is not None
        people = recording.table.assign(person=recording.identity.numpy()).query("person >= 0")
        visit = people.groupby(["frame", "person"]).ngroup().to_numpy()
        seen = np.zeros((len(people), len(recording.rig)))
        seen[visit, people["camera"]] = 1
        if connected_components(seen.T @ seen >= _SHARED_SECONDS * fps)[0] == 1:
            yield seed, simulation


def _timed(recording: Recording) -> tuple[Calibration, float]:
    start = time.process_time()
    return calibrate(recording), time.process_time() - start


def _ari(recording: Recording, rig: Rig) -> float:
    metric = ClusteringMetrics()
    for step in answers(method_class("raylink")(), replace(recording, rig=rig)):
        metric.update(*step)
    return float(metric.compute()["ari"])


def _accuracy(validation: Recording, test: Recording, rig: Rig) -> float:
    """On the test frames, at the threshold that is best on the validation frames."""
    method = method_class("raylink")()
    tuning, testing = (answers(method, replace(part, rig=rig)) for part in (validation, test))
    threshold = best_threshold(updated(AssignmentMetrics(), tuning).scores())
    return float(updated(AssignmentMetrics(threshold), testing).compute()["acc"])


if __name__ == "__main__":
    main()
