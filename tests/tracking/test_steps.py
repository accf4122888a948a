import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment

from sgccca import InputError, InputWarning, to_batch
from sgccca.core.pace import rate_of_motion
from sgccca.core.timeline import Timeline
from sgccca.ops.compiled_assignment import assign, margin
from sgccca.ops.graphs import cross_camera_pairs
from sgccca.ops.linkage import agglomerate
from sgccca.simulate import simulate
from sgccca.tracking import evidence, motion
from sgccca.tracking.records import BOX, Settings, leaders
from sgccca.tracking.scores import ScoreModel


def best_total(gain):
    return gain.clip(0)[linear_sum_assignment(gain.clip(0), maximize=True)].sum()


def test_assignment_equals_scipys_and_a_margin_is_never_too_small():
    rng = np.random.default_rng(0)
    for _ in range(200):
        gain = rng.normal(size=rng.integers(1, 7, 2)).round(1)
        match = assign(gain)
        rows = np.flatnonzero(match >= 0)
        assert gain[rows, match[rows]].sum() == pytest.approx(best_total(gain))
        assert len(set(match[rows])) == len(rows)
        for row in rows:
            without = gain.copy()
            without[row, match[row]] = 0
            assert margin(gain, match, row) >= best_total(gain) - best_total(without) - 1e-9


def test_groups_equal_the_batched_linkage():
    batch, settings = to_batch(simulate(0, frames=10)), Settings()
    ends = cross_camera_pairs(batch)
    ends = ends[:, ends[0].argsort(stable=True)]
    logit = torch.randn(ends.shape[1], generator=torch.Generator().manual_seed(0)) * 2 - 2
    boxes, pairs = np.zeros(len(batch), BOX), np.zeros(len(logit), evidence.PAIR)
    boxes["frame"], boxes["camera"] = batch.scene, batch.camera
    pairs["offset"], pairs["logit"] = ends[1] - ends[0], logit
    first_pair = ends[0].numpy().searchsorted(np.arange(len(batch) + 1))
    evidence.group(boxes, pairs, first_pair, 0, len(boxes), settings)
    expected = agglomerate(batch, ends, logit, average=False, unlisted=settings.unlisted).numpy()
    found = leaders(boxes)
    assert len(set(found)) < 0.8 * len(found)
    assert np.array_equal(found[:, None] == found, expected[:, None] == expected)


def test_smoothing_equals_a_gaussian_process():
    """A constant-velocity filter is a process whose kernel is an integrated random walk."""
    rng, settings = np.random.default_rng(0), Settings()
    time = np.cumsum(rng.uniform(0.3, 0.6, 15))
    seen, place = np.arange(15) % 4 != 2, np.column_stack([time, np.sin(time)])
    place += rng.normal(0, 0.2, place.shape)
    information = np.column_stack([[[25, 25, 0]] * 15, 25 * place]) * seen[:, None]
    found = motion.smooth(time, information, np.array([0, 15]), settings)

    t = time - time[0]
    low, gap = np.minimum.outer(t, t), abs(np.subtract.outer(t, t))
    kernel = (
        1e4
        + settings.speed**2 * np.outer(t, t)
        + settings.acceleration * low**2 * (low / 3 + gap / 2)
    )
    noise = (1 / 25 + settings.jitter**2) * np.eye(seen.sum())
    expected = kernel[:, seen] @ np.linalg.solve(kernel[np.ix_(seen, seen)] + noise, place[seen])
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("scale", [1, 100])
def test_scores_mean_what_other_cameras_confirm(scale):
    rng, model = np.random.default_rng(0), ScoreModel()
    score = rng.uniform(0.5, 1, 4000)
    model.learn(scale * score, (rng.random(4000) < np.where(score > 0.8, 0.9, 0.2)).astype(float))
    faint, firm, unknown = model(scale * np.array([0.7, 0.9, np.nan]))
    assert (faint < 0.2, firm > 0.9, unknown) == (True, True, 1)


def test_a_coarse_clock_is_filled_in_by_counting_frames():
    timeline = Timeline()
    with pytest.warns(InputWarning, match="too coarse"):
        time = [
            timeline.of_boxes(*np.array([[n], [0]]), np.array([1e9 + n // 5]))[0] for n in range(30)
        ]
    assert (np.diff(time) > 0).all()
    np.testing.assert_allclose(time[5:], np.arange(5, 30) / 5)
    with pytest.raises(InputError, match="time runs backwards"):
        timeline.of_boxes(*np.array([[30], [0]]), np.array([1e9]))


@pytest.mark.parametrize("fps", [1, 5, 30])
def test_the_rate_follows_from_the_motion(fps):
    recording = simulate(0, frames=20 * fps + 20, fps=float(fps))
    assert 0.5 < rate_of_motion(to_batch(recording)) / fps < 2
