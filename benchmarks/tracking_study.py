"""The accuracy tables of docs/tracking.md, through the files that users get.

    python -m benchmarks.tracking_study [TABLE ...]

All tables take about ten minutes, and need the public sets. One swap moves a small scene's
IDF1 by up to 0.1, so a detector's rows are means of three runs: with all boxes, and twice with a
random 2% of them dropped.
"""

import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from benchmarks.raylink_card import calibration
from sgccca import InputWarning, embed
from sgccca.core.recording import BOX_COLUMNS, Recording
from sgccca.core.scenes import to_batch
from sgccca.geometry.outline import Outline
from sgccca.io import cmc, epfl, wildtrack
from sgccca.io.ground_truth import Area, true_identities
from sgccca.io.own_rig import Detections, read_rig, read_rig_config
from sgccca.io.own_rig.writer import write_rig
from sgccca.methods.raylink.model import exactly_right
from sgccca.metrics.tracking import (
    TrackingCounts,
    count_boxes,
    count_labelled_boxes,
    count_points,
    split_after_absence,
)
from sgccca.pipeline.files import Outputs, track_files
from sgccca.pipeline.runner import Runner
from sgccca.simulate import simulate
from sgccca.simulate.perturb import Perturbation, spoil
from sgccca.tracking.building import chosen_tracker
from sgccca.utils.files import data_root

_NOISE_SEEDS, _SIMULATED_SEEDS = (0, 2, 3), (11, 12, 13)  # none was used in choosing the settings
_WILDTRACK_AREA, _WILDTRACK_TEST = Area(-3, -9, 9, 27), np.arange(360, 400)
TERRACE_AREA, TERRACE_UNIT, _TERRACE_TEST = Area(-1, -0.1, 6, 7.7), 54.5, 346
_MODES = "kalman", "online", "offline"

Row = dict[str, str | float]


class Tracked(NamedTuple):
    rows: pd.DataFrame
    paths: pd.DataFrame
    people: int


def corners(area: Area) -> tuple[tuple[float, float], ...]:
    return (area.x0, area.y0), (area.x1, area.y0), (area.x1, area.y1), (area.x0, area.y1)


def tracked(recording: Recording, mode: str, area: Area | None = None) -> Tracked:
    """`sgccca track` with RayLink, on a rig that has no identities."""
    with TemporaryDirectory() as scratch:
        rig = Path(scratch)
        write_rig(replace(recording, identity=None, footage={}), rig, with_appearance=True)
        config, paths = read_rig_config(rig), rig / "paths.csv"
        if area:
            config = replace(config, area=Outline(corners(area)))
        outputs = Outputs(rig / "tracks.csv", paths)
        tracker = chosen_tracker("kalman" if mode == "kalman" else None)
        summary = track_files(
            Detections(config),
            Runner(),
            outputs,
            mode == "online",
            tracker=tracker,
            ignore_faults=True,
        )
        return Tracked(pd.read_csv(outputs.tracks), pd.read_csv(paths), summary.people)


def _three_runs(recording: Recording) -> Iterator[Recording]:
    yield recording
    for seed in (1, 2):
        yield recording.take(np.random.default_rng(seed).random(len(recording)) > 0.02)


def _track(rows: pd.DataFrame) -> np.ndarray:
    return rows["track"].fillna(-1).to_numpy(int)


def _shown(counts: TrackingCounts) -> Row:
    return {key.upper(): counts.values[key] or 0.0 for key in ("idf1", "hota", "mota")}


def _on_the_ground(
    recording: Recording, truth: pd.DataFrame, area: Area, modes: Sequence[str]
) -> Iterator[Row]:
    """Both sides are cropped to the area, and points match up to 1 m."""
    ground = ["ground_x", "ground_y"]
    truth = truth[area.holds(truth[ground].to_numpy())]
    for run in _three_runs(recording):
        for mode in modes:
            _, paths, people = tracked(run, mode, area)
            paths = paths[area.holds(paths[ground].to_numpy())]
            counts = count_points(
                paths["frame"].to_numpy(),
                _track(paths),
                paths[ground].to_numpy(),
                true_frame=truth["frame"].to_numpy(),
                true_identity=truth["id"].to_numpy(),
                true_point=truth[ground].to_numpy(),
            )
            yield {"Tracker": mode} | _shown(counts) | {"People": people, "True": counts.people}


def floor(modes: Sequence[str] = _MODES) -> Iterator[Row]:
    root = data_root()
    for name in ("CMC1-frcnn", "CMC2-frcnn", "CMC2-fairmot"):
        truth = pd.read_csv(root / name / "truth.csv")
        rows = _on_the_ground(read_rig(root / name), truth, cmc.LABELLED_AREA, modes)
        yield from ({"Data": name} | row for row in rows)
    labelled = wildtrack.wildtrack(root).at_frames(_WILDTRACK_TEST)
    assert labelled.identity is not None
    x, y = wildtrack.true_positions(root, labelled).numpy().T
    truth = labelled.table[["frame"]].assign(id=labelled.identity.numpy(), ground_x=x, ground_y=y)
    found = wildtrack.wildtrack_detections(root).at_frames(_WILDTRACK_TEST)
    rows = _on_the_ground(found, truth.drop_duplicates(["frame", "id"]), _WILDTRACK_AREA, modes)
    yield from ({"Data": "WILDTRACK"} | row for row in rows)


@cache
def _terrace(features: str) -> Recording:
    config = replace(read_rig_config(data_root() / "Terrace-detr"), units_per_metre=TERRACE_UNIT)
    found = read_rig(config, embeddings=features == "OSNet")
    found = replace(found, identity=true_identities(found, read_rig(data_root() / "Terrace-3fps")))
    return embed(found, "colour") if features == "colour" else found


def against_true_boxes(rows: pd.DataFrame, first: int = 0) -> TrackingCounts:
    """From the `first` frame on. Boxes match from an IoU of 0.5."""
    truth = pd.read_csv(data_root() / "Terrace-3fps" / "detections.csv")
    truth, rows = (table[table["frame"] >= first] for table in (truth, rows))
    cameras = pd.Index(truth["camera"].unique())
    return count_boxes(
        rows["frame"].to_numpy(),
        cameras.get_indexer(pd.Index(rows["camera"])),
        _track(rows),
        rows[BOX_COLUMNS].to_numpy(float),
        true_frame=truth["frame"].to_numpy(),
        true_camera=cameras.get_indexer(pd.Index(truth["camera"])),
        true_identity=truth["id"].to_numpy(),
        true_box=truth[BOX_COLUMNS].to_numpy(float),
    )


def _confidence(recording: Recording, rows: pd.DataFrame) -> Row:
    assert recording.identity is not None
    batch = to_batch(recording)
    cluster = torch.tensor(rows.groupby(["frame", "cluster"]).ngroup().to_numpy())[batch.row]
    right = exactly_right(batch, cluster, recording.identity[batch.row])
    confidence = torch.tensor(rows["confidence"].to_numpy())[batch.row]
    later = batch.frame[batch.scene] >= _TERRACE_TEST
    found = calibration(confidence[later], right[later])
    return {"ECE": found.ece, "AUROC": found.auroc}


def terrace(modes: Sequence[str] = _MODES) -> Iterator[Row]:
    for features in ("none", "colour", "OSNet"):
        for run in _three_runs(_terrace(features)):
            for mode in (m for m in modes if features == "none" or m != "kalman"):
                rows, _, people = tracked(run, mode, TERRACE_AREA)
                later = against_true_boxes(rows, _TERRACE_TEST).values["idf1"] or 0.0
                row: Row = {"Features": features, "Tracker": mode}
                row |= _shown(against_true_boxes(rows)) | {"IDF1, later": later, "People": people}
                yield row | _confidence(run, rows)


def returns(modes: Sequence[str] = _MODES[1:]) -> Iterator[Row]:
    """Nine people are in the area, whatever is cut out or repeated."""
    for features in ("colour", "OSNet"):
        run = _terrace(features)
        twice = run.take(np.tile(np.arange(len(run)), 2))
        again = np.arange(len(twice)) >= len(run)
        frame = twice.table["frame"] + again * (run.frames[-1] + 1)
        changed = {
            "Frames 230 to 289 removed": run.take(~run.table["frame"].between(230, 289)),
            "Twice in a row": replace(twice, table=twice.table.assign(frame=frame)),
        }
        for name, recording in changed.items():
            recording = replace(
                recording, table=recording.table.drop(columns="time", errors="ignore")
            )
            people = {mode: tracked(recording, mode, TERRACE_AREA).people for mode in modes}
            yield {"Data": name, "Features": features, **people}


def _idf1(recording: Recording, mode: str, by_visit: bool = True) -> float:
    assert recording.identity is not None
    fields, identity = recording.fields(), recording.identity.numpy()
    identity = split_after_absence(identity, fields["time"]) if by_visit else identity
    track = _track(tracked(recording, mode).rows)
    counts = count_labelled_boxes(fields["frame"], fields["camera"], identity, track)
    return counts.values["idf1"] or 0.0


def labelled(modes: Sequence[str] = _MODES) -> Iterator[Row]:
    sets = {"Basketball": epfl.basketball, "Terrace": epfl.terrace, "Laboratory": epfl.laboratory}
    for name, read in sets.items():
        clean = read(data_root())
        runs = [(name, clean)]
        if name != "Laboratory":
            runs += [(f"{name}, noisy", spoil(clean, seed, lasting=0.7)) for seed in _NOISE_SEEDS]
        runs.append((f"{name}, two cameras", clean.take(clean.table["camera"] < 2)))
        runs.append((f"{name}, rough", Perturbation(calibration_error=1.0)(clean)))
        for data, recording in runs:
            yield {"Data": data, **{mode: _idf1(recording, mode) for mode in modes}}


def simulated(modes: Sequence[str] = ("kalman", "offline")) -> Iterator[Row]:
    """Someone who comes back counts as the same person, so features have something to gain."""
    scenes = {
        "Room": ("room", 300, {}),
        "Room, 15 people": ("room", 300, {"people": 15}),
        "Room, all in one shirt": ("room", 300, {"teams": 1}),
        "Sport, two teams": ("sport", 600, {}),
    }
    for name, (preset, frames, conditions) in scenes.items():
        for seed in _SIMULATED_SEEDS:
            dressed = simulate(seed, frames, preset, **conditions)
            plain = replace(dressed, embedding=None)
            row: Row = {"Data": name, **{mode: _idf1(plain, mode, False) for mode in modes}}
            with_colour = (mode for mode in modes if mode != "kalman")
            yield row | {f"{mode}, colour": _idf1(dressed, mode, False) for mode in with_colour}


def show(rows: Iterator[Row]) -> None:
    table = pd.DataFrame(rows)
    means = table.groupby(list(table.select_dtypes(exclude="number")), sort=False).mean()
    print(means.reset_index().to_markdown(index=False, floatfmt=".3f"), end="\n\n", flush=True)


def main() -> None:
    warnings.simplefilter("ignore", InputWarning)
    for table in (floor, terrace, returns, labelled, simulated):
        if table.__name__ in sys.argv[1:] or not sys.argv[1:]:
            show(table())


if __name__ == "__main__":
    main()
