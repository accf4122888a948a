"""The baseline tracker, and each tracker's settings file."""

import inspect
from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml

from sgccca import Association, Camera, InputError, Tracker, to_batch
from sgccca.geometry.rig import Rig
from sgccca.lightning_modules.callbacks import TrackingMetrics
from sgccca.methods.distance import Distance
from sgccca.simulate import simulate
from sgccca.tracking.building import tracker_class
from sgccca.tracking.kalman import KalmanTracker
from sgccca.tracking.run import track_recording
from tests.lightning_modules.test_tracking_family import true_answers


@pytest.mark.parametrize("name", ["default", "kalman"])
def test_a_settings_file_holds_its_classs_defaults(repository, name):
    settings = yaml.safe_load((repository / f"conf/tracker/{name}.yaml").read_text("utf-8"))
    cls = tracker_class(name)
    defaults = {key: own.default for key, own in inspect.signature(cls).parameters.items()}
    assert settings == {"_target_": f"{cls.__module__}.{cls.__name__}", **defaults}


def test_each_cameras_scores_may_have_any_scale():
    room = simulate(0, frames=30, preset="room")
    score = room.table["score"].to_numpy()
    scaled = np.choose(room.table["camera"] % 3, [100 * score, score / 4, np.log(score)])
    first, second, unscored = (
        track_recording(KalmanTracker(), own, true_answers(own))["label"]
        for own in (replace(room, table=room.table.assign(score=s)) for s in (score, scaled, 1.0))
    )
    assert first.tolist() == second.tolist() != unscored.tolist()


def test_without_a_calibration_boxes_are_followed_by_their_overlap():
    walk = simulate(0, frames=40, people=4)
    cameras = [
        Camera(name, size)
        for name, size in zip(walk.rig.names, walk.rig.size.tolist(), strict=True)
    ]
    walk = replace(walk, rig=Rig.from_cameras(cameras))
    assert TrackingMetrics()([walk], true_answers(walk), KalmanTracker())["idf1"] > 0.9

    with pytest.raises(InputError, match="or use the tracker kalman"):
        Tracker(cameras, "appearance", fps=5)
    live, box = Tracker(cameras, "appearance", tracker="kalman", fps=5), [[10, 10, 60, 160]]
    name = cameras[0].name
    found = [live.update({name: box}, {name: [[1.0, 0.0]]})[name].track.item() for _ in range(4)]
    assert found == [-1, -1, 1, 1]


def test_a_group_with_two_boxes_of_a_picture_keeps_one():
    walk = simulate(0, frames=5, people=3)
    batch, method = to_batch(walk), Distance()
    answer = method(method.connect(batch))
    merged = Association(answer.pairs, answer.affinity, torch.clone(batch.scene))
    track = track_recording(KalmanTracker(), walk, [(batch, merged)])["label"]
    pictures = walk.table[["frame", "camera"]]
    assert (
        len(pictures[track > 0].drop_duplicates())
        == (track > 0).sum()
        == batch.view.unique().numel()
    )
