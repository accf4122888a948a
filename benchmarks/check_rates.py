"""How often `sgccca check` misses a planted fault or blames a sound camera, as Markdown tables.

python -m benchmarks.check_rates [sound] [terrace] [wildtrack] [simulated] [--cameras N]
"""

import argparse
import warnings
from collections import Counter
from collections.abc import Iterator

from benchmarks import faults
from sgccca.check import check, require_sound
from sgccca.core.recording import Recording
from sgccca.core.scale import fit_ground_frame
from sgccca.io import epfl, mvor, terrace_video, wildtrack
from sgccca.io.own_rig import read_rig
from sgccca.simulate import simulate
from sgccca.utils.files import data_root

_FIRST_SEED = 1000  # thresholds were set on lower seeds
_FAULTS = {
    "Inverted homography": faults.inverted,
    "Boxes at half the resolution": faults.resized(0.5),
    "Boxes at 1.5 times the resolution": faults.resized(1.5),
    "Swapped with the next camera": faults.swapped,
    "Corners as width and height": faults.corners,
    "10 frames late": faults.late(10),
    "40 frames early": faults.late(-40),
    "No overlap": faults.elsewhere,
    "Ground shifted by 2 m": faults.reframed(shift=2),
    "Ground mirrored and turned": faults.reframed(degrees=60, mirror=True),
    "15 frames late from halfway": faults.slips(15),
    "Counts 1.2 frames for each": faults.drifts(1.2),
    "Counter restarts halfway": faults.restarts(),
    "Knocked halfway, by a tenth of the picture": faults.knocked(0.1, 0.05),
    "Centres as corners, in all": faults.centres,
    "A fifth of the boxes doubled, in all": faults.doubled(0.2),
}
_PARTS = ["sound", "terrace", "wildtrack", "simulated"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.check_rates")
    parser.add_argument("parts", nargs="*", default=_PARTS, help=f"any of {', '.join(_PARTS)}")
    parser.add_argument("--cameras", type=int, help="plant each fault in so many; by default all")
    arguments = parser.parse_args()
    parts = arguments.parts
    if unknown := set(parts) - set(_PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    if "sound" in parts:
        print(
            "| Sound recordings | Count | With an alarm | With a warning | Told to refine | Kinds |"
        )
        print("|---|--:|--:|--:|--:|---|")
        for name, recordings in _sound():
            _count_alarms(name, recordings)
    for name, read in (("terrace", epfl.terrace), ("wildtrack", wildtrack.wildtrack)):
        if name in parts:
            recording = read(data_root())
            places = [(recording, camera) for camera in range(len(recording.rig))]
            _count_misses(name, places, arguments.cameras)
    if "simulated" in parts:
        rigs = [simulate(_FIRST_SEED + seed, 300, "broad") for seed in range(8)]
        _count_misses("simulated", [(rig, len(rig.rig) - 1) for rig in rigs], arguments.cameras)


def _sound() -> Iterator[tuple[str, list[Recording]]]:
    readers = (
        *(epfl.laboratory, epfl.terrace, epfl.basketball, terrace_video.terrace_video),
        *(wildtrack.wildtrack, wildtrack.wildtrack_detections, mvor.mvor),
    )
    real = [read(data_root()) for read in readers]
    if (raw := data_root() / "Terrace-detr").is_dir():
        real.append(read_rig(raw, embeddings=False))
    yield "Public sets", real
    yield "Their first two cameras", [_first_two(recording) for recording in real]
    for length in (10, 100):
        middles = [r.at_frames(r.frames[len(r.frames) // 2 :][:length]) for r in real]
        yield f"{length} frames of each", middles
    for preset, count in (("mild", 10), ("detector", 10), ("broad", 30)):
        seeds = range(_FIRST_SEED, _FIRST_SEED + count)
        yield (
            f"Simulated, {preset}",
            [fit_ground_frame(simulate(seed, 300, preset), 1) for seed in seeds],
        )


def _first_two(recording: Recording) -> Recording:
    return recording.take(recording.table["camera"] < 2)


def _count_alarms(name: str, recordings: list[Recording]) -> None:
    findings = [check(recording) for recording in recordings]
    kinds = [{problem.kind for problem in found.problems} for found in findings]
    warned = 0
    for recording in recordings:
        with warnings.catch_warnings(record=True, action="always") as caught:
            require_sound(recording, ignore=True, harmless=["raw_boxes", "rough_calibration"])
        warned += bool(caught)
    alarms = [f"{r.name}: {', '.join(k)}" for r, k in zip(recordings, kinds, strict=True) if k]
    advised = [r.name for r, found in zip(recordings, findings, strict=True) if found.advice]
    cells = [name, len(recordings), len(alarms), warned, len(advised), "; ".join(alarms + advised)]
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def _count_misses(name: str, places: list[tuple[Recording, int]], most: int | None) -> None:
    columns = ["Planted", "Missed", "Other cause given", "Sound camera blamed", "Worst lag error"]
    print(f"\n| Fault in {name} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for number, (label, fault) in enumerate(_FAULTS.items()):
        counts: Counter[str] = Counter()
        first = number * (most or 0) % len(places)  # so that every camera has its turn
        for recording, camera in (places[first:] + places[:first])[:most]:
            planted = fault(recording, camera)
            found = {problem.camera: problem for problem in check(planted.recording).problems}
            right = [found[camera] for camera in planted.cameras if camera in found]
            counts["Planted"] += 1
            counts["Missed"] += len(right) < len(planted.cameras)
            counts["Other cause given"] += any(p.kind != planted.kind for p in right)
            counts["Sound camera blamed"] += len(found) > len(right)
            if planted.lag and right and right[0].kind == planted.kind:
                error = abs(right[0].details["frames"] - planted.lag)
                counts["Worst lag error"] = max(counts["Worst lag error"], error)
        print(f"| {label} | {' | '.join(str(counts.get(c, '')) for c in columns)} |", flush=True)


if __name__ == "__main__":
    main()
