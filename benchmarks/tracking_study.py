"""The accuracy tables of docs/tracking.md, through the files that users get.

`python -m benchmarks.tracking_study` takes a few minutes, and needs the public sets.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch

from benchmarks.kalman import kalman_tracks
from sgccca.core.recording import BOX_COLUMNS, Recording
from sgccca.io import epfl, wildtrack
from sgccca.io.ground_truth import true_identities
from sgccca.io.own_rig import Detections, read_rig, read_rig_config
from sgccca.io.own_rig.writer import write_rig
from sgccca.metrics.clustering import clustering_scores
from sgccca.metrics.tracking import (
    count_boxes,
    count_labelled_boxes,
    count_points,
    split_after_absence,
)
from sgccca.pipeline.driver import associate_files
from sgccca.pipeline.runner import Runner
from sgccca.pipeline.track_driver import Outputs, track_files
from sgccca.simulate.perturb import spoil
from sgccca.utils.files import data_root

_NOISE_SEEDS = 0, 2, 3  # seeds 1 and 4 were used in choosing the settings
_WILDTRACK_AREA = (-3, 9), (-9, 27)  # metres
_WILDTRACK_TEST = np.arange(360, 400)
_DETR_FPS, _DETR_TEST = 3.0, 346  # the first frame after those that settings were chosen on

Figures = dict[str, float]


def _trackers(
    rig: Path, fps: float, features: bool = True
) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """Each tracker's name, boxes and trajectories."""
    config = read_rig_config(rig)
    config = config if features else replace(config, embeddings=None)
    with TemporaryDirectory() as scratch:
        outputs = Outputs(Path(scratch, "tracks.csv"), paths := Path(scratch, "paths.csv"))
        associate_files(Detections(config), Runner("iterated_hungarian"), outputs.tracks)
        rows = kalman_tracks(pd.read_csv(outputs.tracks), fps)
        yield "baseline", rows, rows.dropna(subset="track").drop_duplicates(["frame", "track"])
        for name in ("online", "offline"):
            track_files(Detections(config), Runner(), outputs, online=name == "online")
            yield name, pd.read_csv(outputs.tracks), pd.read_csv(paths)


def _written(recording: Recording) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    assert recording.fps
    with TemporaryDirectory() as scratch:
        write_rig(replace(recording, identity=None), Path(scratch))
        yield from _trackers(Path(scratch), recording.fps)


def _ari(rows: pd.DataFrame, identity: np.ndarray) -> float:
    true = identity >= 0
    scene = np.unique(rows["frame"][true], return_inverse=True)[1]
    cluster = rows[true].groupby(["frame", "cluster"]).ngroup().to_numpy()
    scenes, truth, found = map(torch.tensor, (scene, identity[true], cluster))
    return float(clustering_scores(scenes, truth, found, scene.max() + 1)[:, 0].mean())


def _track(rows: pd.DataFrame) -> np.ndarray:
    return rows["track"].fillna(-1).to_numpy(int)


def _shown(values: dict[str, float | None]) -> Figures:
    return {key.upper(): values[key] or 0.0 for key in ("idf1", "hota", "mota")}


def labelled_boxes(recording: Recording) -> Iterator[tuple[str, Figures]]:
    assert recording.identity is not None
    fields, identity = recording.fields(), recording.identity.numpy()
    visits = split_after_absence(identity, fields["time"])
    for name, rows, _ in _written(recording):
        counts = count_labelled_boxes(fields["frame"], fields["camera"], visits, _track(rows))
        yield name, {"ARI": _ari(rows, identity)} | _shown(counts.values)


def on_the_ground(root: Path) -> Iterator[tuple[str, Figures]]:
    labelled = wildtrack.wildtrack(root).at_frames(_WILDTRACK_TEST)
    assert labelled.identity is not None
    frame, identity = labelled.table["frame"].to_numpy(), labelled.identity.numpy()
    first = np.unique([frame, identity], axis=1, return_index=True)[1]
    point = wildtrack.true_positions(root, labelled).numpy()
    for name, _, paths in _written(wildtrack.wildtrack_detections(root).at_frames(_WILDTRACK_TEST)):
        across, along = _WILDTRACK_AREA
        paths = paths[paths["ground_x"].between(*across) & paths["ground_y"].between(*along)]
        counts = count_points(
            paths["frame"].to_numpy(),
            _track(paths),
            paths[["ground_x", "ground_y"]].to_numpy(),
            true_frame=frame[first],
            true_identity=identity[first],
            true_point=point[first],
        )
        yield name, _shown(counts.values)


def against_true_boxes(rows: pd.DataFrame, truth: pd.DataFrame) -> Figures:
    """A detector's tracked boxes against labelled ones, which match from an IoU of 0.5."""
    cameras = pd.Index(sorted(truth["camera"].unique()))
    counts = count_boxes(
        rows["frame"].to_numpy(),
        cameras.get_indexer(rows["camera"]),
        _track(rows),
        rows[BOX_COLUMNS].to_numpy(float),
        true_frame=truth["frame"].to_numpy(),
        true_camera=cameras.get_indexer(truth["camera"]),
        true_identity=truth["id"].to_numpy(),
        true_box=truth[BOX_COLUMNS].to_numpy(float),
    )
    return _shown(counts.values)


def real_detector(root: Path, features: bool) -> Iterator[tuple[str, Figures]]:
    found, labelled = root / "Terrace-detr", root / "Terrace-3fps"
    identity = true_identities(read_rig(found), read_rig(labelled)).numpy()
    truth = pd.read_csv(labelled / "detections.csv")
    frames = np.arange(truth["frame"].max() + 1)
    present = truth.groupby("frame")["id"].nunique().reindex(frames, fill_value=0)
    for name, rows, paths in _trackers(found, _DETR_FPS, features):
        lasting = paths.groupby("track")["frame"].agg(np.ptp) >= 2 * _DETR_FPS
        counted, known = (
            table.groupby("frame").size().reindex(frames, fill_value=0)
            for table in (paths, paths[paths["track"].isin(rows["track"][identity >= 0])])
        )
        later = (table[table["frame"] >= _DETR_TEST] for table in (rows, truth))
        figures = {"ARI": _ari(rows, identity)} | against_true_boxes(rows, truth)
        figures["IDF1, later frames"] = against_true_boxes(*later)["IDF1"]
        figures |= {"People": lasting.sum(), "Count right": (counted == present).mean()}
        yield name, figures | {"Count right, labelled tracks": (known == present).mean()}


def main() -> None:
    root, rows = data_root(), []
    sets = {"Basketball": epfl.basketball, "Terrace": epfl.terrace, "Laboratory": epfl.laboratory}
    for data, read in sets.items():
        recording = read(root)
        rows += [(data, *found) for found in labelled_boxes(recording)]
        for seed in _NOISE_SEEDS if data != "Laboratory" else ():
            noisy = spoil(recording, seed, lasting=0.7)
            rows += [(f"{data}, noisy", *found) for found in labelled_boxes(noisy)]
    rows += [("WILDTRACK", *found) for found in on_the_ground(root)]
    for data, features in (("Terrace-detr", True), ("Terrace-detr, no features", False)):
        rows += [(data, *found) for found in real_detector(root, features)]
    table = pd.DataFrame([{"Data": data, "Tracker": name} | shown for data, name, shown in rows])
    means = table.groupby(["Data", "Tracker"], sort=False).mean().reset_index()
    print(means.to_markdown(index=False, floatfmt=".4f").replace("nan", "   "))


if __name__ == "__main__":
    main()
