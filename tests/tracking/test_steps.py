"""The default tracker's parts, against outside oracles."""

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.optimize import linear_sum_assignment
from scipy.stats import multivariate_normal, norm

from sgccca import InputError, InputWarning, to_batch
from sgccca.core.pace import rate_of_motion
from sgccca.core.timeline import Timeline
from sgccca.ops.compiled_assignment import assign, margin
from sgccca.simulate import simulate
from sgccca.tracking import motion
from sgccca.tracking.appearance import Appearance, same_source
from sgccca.tracking.linking import matching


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


def test_links_equal_scipys_and_their_margins_equal_the_dense_ones():
    rng = np.random.default_rng(0)
    for _ in range(100):
        gain = rng.normal(size=rng.integers(1, 7, 2))
        a, b = np.indices(gain.shape).reshape(2, -1)
        link, margins = matching(a, b, gain.ravel())
        assert gain.ravel()[link].sum() == pytest.approx(best_total(gain))
        dense = [margin(gain, assign(gain), row) for row in a[link]]
        np.testing.assert_allclose(margins, dense, atol=1e-9)


@pytest.mark.parametrize("gait", range(motion.GAITS))
def test_a_gait_is_an_ornstein_uhlenbeck_process(gait, monkeypatch):
    """Van Loan's matrix exponential gives its transition and its noise."""
    monkeypatch.setattr(motion, "_GAIT_SECONDS", np.inf)
    tau, speed, seconds = motion.PERSISTENCE[gait], motion.SPEED[gait], 0.7
    drift = np.kron([[0, 1], [0, -1 / tau]], np.eye(2))
    diffusion = np.kron([[0, 0], [0, 2 * speed**2 / tau]], np.eye(2))
    both = expm(seconds * np.block([[-drift, diffusion], [0 * drift, drift.T]]))
    step, noise = both[4:, 4:].T, both[4:, 4:].T @ both[:4, 4:]

    rng, state = np.random.default_rng(0), np.zeros(1, motion.MOTION)[0]
    mean, root = rng.normal(size=4), rng.normal(size=(4, 4))
    state["mean"], state["covariance"], state["gait"] = mean, root @ root.T, 0.25
    motion.predict(state, seconds, motion.USUAL_GAITS)
    np.testing.assert_allclose(state["mean"][gait], step @ mean)
    expected = step @ root @ root.T @ step.T + noise
    np.testing.assert_allclose(state["covariance"][gait], expected, atol=1e-9)


def test_a_measurement_is_a_kalman_update_and_can_be_undone():
    rng = np.random.default_rng(0)
    mean, root, slope = rng.normal(size=4), rng.normal(size=(4, 4)), rng.normal(size=4)
    after, covariance = mean.copy(), root @ root.T
    motion.condition(after, covariance, slope, 1.5, 0.3)
    information = np.linalg.inv(root @ root.T)
    expected = np.linalg.inv(information + np.outer(slope, slope) / 0.3)
    np.testing.assert_allclose(covariance, expected)
    np.testing.assert_allclose(after, expected @ (information @ mean + slope * 1.5 / 0.3))
    motion.condition(after, covariance, slope, 1.5, -0.3)
    np.testing.assert_allclose(after, mean)


def test_smoothing_lessens_the_noise_and_bridges_a_gap():
    rng, time = np.random.default_rng(0), np.arange(100) / 5
    place = np.column_stack([time, 2 * np.sin(time / 3)])
    noisy = place + rng.normal(0, 0.2, place.shape)
    measurement = np.column_stack([noisy, [[0.04, 0, 0.04]] * 100]).astype(np.float32)
    measurement[40:48] = np.nan
    error = np.hypot(*(motion.smoothed(time, measurement, np.array([0, 100])) - place).T)
    assert error.mean() < 0.7 * np.hypot(*(noisy - place).T).mean()
    assert error[40:48].max() < 0.4


def test_the_odds_of_one_source_equal_a_ratio_of_normal_densities():
    value, noise, spread = np.array([0.3, 0.8]), np.array([0.1, 0.4]), 0.9
    one = multivariate_normal(cov=spread + np.diag(noise)).logpdf(value)
    two = norm(scale=np.sqrt(spread + noise)).logpdf(value).sum()
    assert same_source(value, noise, spread, [0], [1]) == pytest.approx(one - two)


@pytest.mark.parametrize(("difference", "informative"), [(1.0, True), (0.0, False)])
def test_appearance_counts_as_far_as_it_tells_people_apart(difference, informative):
    rng, appearance = np.random.default_rng(0), Appearance()
    who, second = np.indices((8, 40)).reshape(2, -1)
    look = difference * rng.normal(size=(8, 32))[who] + rng.normal(size=(len(who), 32))
    appearance.fit(who + 1j * second, look)
    assert appearance.informative == informative
    weight, a, b = np.ones(len(who)), *rng.integers(len(who), size=(2, 2000))
    same = appearance.same(appearance.project(look, weight), weight, a, b) > 0
    assert (same == ((who[a] == who[b]) & informative)).mean() > 0.9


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
