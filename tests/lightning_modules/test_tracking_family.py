"""The tracking family of a run."""

from dataclasses import replace

import pytest
import torch

from sgccca import Association, InputWarning
from sgccca.core.scenes import labelled_batches
from sgccca.lightning_modules.callbacks import TrackingMetrics
from sgccca.simulate import simulate
from sgccca.tracking.kalman import KalmanTracker
from tests.runs import SMALL, metrics_of

KALMAN = KalmanTracker()  # which never recognises anybody
UNDEFINED = dict.fromkeys(("idf1", "hota", "deta", "assa", "mota", "id_switches"))


def true_answers(*recordings):
    """Each step's true groups, as a perfect method would give them."""
    for batch, identity in labelled_batches(recordings, 3000):
        person = identity.where(identity >= 0, -1 - torch.arange(len(batch)))
        cluster = torch.stack([batch.scene, person]).unique(dim=1, return_inverse=True)[1]
        pairs = (cluster[:, None] == cluster).triu(1).nonzero().T
        yield batch, Association(pairs, torch.ones(pairs.shape[1]), cluster)


@pytest.fixture(scope="module")
def walk():
    return simulate(0, frames=60, people=3)


def test_someone_who_comes_back_is_new_unless_there_are_features(walk):
    later = walk.table.assign(frame=walk.table["frame"] + 1000 * (walk.table["frame"] >= 30))
    twice = replace(walk, table=later)
    blank = replace(twice, embedding=torch.ones(len(walk), 4))
    assert TrackingMetrics()([twice], true_answers(twice), KALMAN)["idf1"] > 0.95
    for metrics, recording in ((TrackingMetrics(None), twice), (TrackingMetrics(), blank)):
        assert metrics([recording], true_answers(twice), KALMAN)["idf1"] < 0.7


def test_recordings_are_tracked_apart_and_as_far_as_they_were_tested(walk):
    metrics, steps = TrackingMetrics(), list(true_answers(walk))
    alone = metrics([walk], steps, KALMAN)
    assert metrics([walk, walk], steps * 2, KALMAN) == pytest.approx(
        alone | {"id_switches": 2 * alone["id_switches"]}
    )
    assert len(steps) > 1
    assert metrics([walk, walk], steps[:1], KALMAN)["idf1"] > 0.95


def test_frames_without_a_rate_are_no_sequence_unless_the_setup_says_so(walk):
    untimed = replace(walk, fps=None)
    with pytest.warns(InputWarning, match="undefined: .*has no frame rate"):
        assert TrackingMetrics()([untimed], true_answers(untimed), KALMAN) == UNDEFINED
    with pytest.warns(InputWarning, match="estimated from how people move"):
        assert (
            TrackingMetrics(estimate_rate=True)([untimed], true_answers(untimed), KALMAN)["idf1"]
            > 0.9
        )


def test_a_tracker_is_not_tuned_on_frames_that_are_no_sequence(walk):
    untimed, tracker = replace(walk, fps=None), KalmanTracker()
    assert TrackingMetrics().tune([untimed], list(true_answers(untimed)), tracker) == {}


def test_a_run_prints_the_family_and_the_stress_tests_effect_on_it(sgccca, tmp_path):
    words = [word for word in SMALL if not word.endswith("=null")]
    words += ["method=distance", "callbacks.stress.steps=2", "callbacks.stress.sweep_pairs=99"]
    out = sgccca("evaluate", *words, f"output_dir={tmp_path}")[1]
    test, stress = (metrics_of(tmp_path)[part] for part in ("test", "stress"))
    assert 0.5 < test["idf1"] <= 1
    assert f"{test['hota']:.4f}" in out
    change = stress["transformed"]["idf1"] - stress["raw"]["idf1"]
    assert stress["change"]["idf1"]["difference"] == change
    assert f"{stress['transformed']['idf1']:.4f}" in out

    assert sgccca("evaluate", *words, "metrics.tracking=null", f"output_dir={tmp_path}")[0] == 0
    assert "idf1" not in metrics_of(tmp_path)["test"] | metrics_of(tmp_path)["stress"]["raw"]


def test_mvor_is_no_sequence(sgccca, real_data, tmp_path):
    words = [
        "setup=mvor",
        f"data.root={real_data}",
        "callbacks.stress=null",
        "logger.mode=disabled",
    ]
    with pytest.warns(InputWarning, match="MVOR: has no frame rate"):
        sgccca("evaluate", "method=distance", *words, f"output_dir={tmp_path}")
    assert UNDEFINED.items() <= metrics_of(tmp_path)["test"].items()
