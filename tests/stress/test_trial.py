from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import expit, softmax

from sgccca.errors import InputError, InputWarning
from sgccca.io.scores.matrices import pair_scores
from sgccca.metrics.assignment import best_threshold
from sgccca.stress.fit import Objective, fit
from sgccca.stress.settings import ABLATIONS, GAMMAS, TAUS, Settings
from sgccca.stress.transforms import prepare
from sgccca.stress.trial import Trial, stress_test
from tests.metrics.made import matrices_of, scenes


def drifting(seed, **options):
    """Each scene has its own offset, which spoils the ranking and not the matching."""
    scores = scenes(seed, **options)
    offset = torch.from_numpy(np.random.default_rng(seed).random(scores.truth.num_scenes))
    return scores.rescored(0.6 * scores.score + 0.4 * offset[scores.truth.scene[scores.pairs[0]]])


def loss(scores, settings):
    transformed = prepare(scores.matrices, scores.score, settings)(settings.tau, settings.gamma)
    return float(Objective(scores, settings)(transformed))


def test_the_losses_are_equations_28_and_29():
    scores = scenes(0, frames=4)
    values, positive = scores.score.numpy(), scores.positive.numpy()
    rank = np.log1p(np.exp(-(values[positive, None] - values[~positive]) / 0.05)).mean()
    matched = np.isin(np.arange(len(values)), scores.matched(best_threshold(scores)))
    probability = expit((values - values.mean()) / (values.std() + 1e-6))
    drift = -np.log(np.where(matched, probability, 1 - probability)).mean()
    for losses, expected in (("rank", rank), ("drift", drift), (["rank", "drift"], rank + drift)):
        found = Objective(scores, Settings(losses=losses))(scores.score)
        assert float(found) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("frames", "tolerance"), [(4, 1e-5), (100, 0.03)], ids=["all", "sampled"])
def test_the_rank_loss_and_its_gradient_are_those_of_the_whole_sum(frames, tolerance):
    scores = scenes(0, frames=frames)
    values = scores.score.clone().requires_grad_()
    true, false = values[scores.positive], values[~scores.positive]
    assert (len(true) * len(false) > 1e6) == (tolerance > 1e-3)
    whole = torch.nn.functional.softplus((false - true[:, None]) / 0.05).mean()
    found = Objective(scores, Settings(losses="rank"))(values)
    torch.testing.assert_close(found, whole, rtol=tolerance, atol=0)
    slopes = [torch.autograd.grad(loss, values)[0] @ values.square() for loss in (found, whole)]
    torch.testing.assert_close(*slopes, rtol=tolerance, atol=0)


@pytest.mark.parametrize(
    ("transform", "plainly"),
    [
        ("row_softmax", lambda m: softmax(m / 0.2, 1)),
        ("row_column_softmax", lambda m: (softmax(m / 0.2, 1) + softmax(m / 0.2, 0)) / 2),
        ("row_minmax", lambda m: (m - m.min(1)[:, None]) / (np.ptp(m, axis=1)[:, None] + 1e-8)),
    ],
)
def test_the_baselines_of_appendix_f(transform, plainly):
    scores = scenes(0, frames=3)
    found = prepare(scores.matrices, scores.score, Settings(transform))(0.2, 0)
    for raw, after in zip(matrices_of(scores), matrices_of(scores.rescored(found)), strict=True):
        np.testing.assert_allclose(after[2], plainly(raw[2]), atol=1e-12)


def test_the_fit_lowers_the_loss_even_in_inference_mode():
    with torch.inference_mode():
        scores = drifting(0)
        fitted = fit(scores, Settings())
    assert loss(drifting(0), fitted) < loss(drifting(0), Settings()) - 0.05


def test_the_ranking_improves_more_than_the_assignment():
    result = stress_test(drifting(0, frames=40), drifting(1, frames=40))
    change = result["change"]
    assert change["ap"]["verdict"] == "better"
    assert change["ap"]["difference"] > abs(change["acc"]["difference"])


def test_val_to_test_chooses_nothing_on_the_test_split():
    def choices(result):
        return [
            result["tau"],
            result["gamma"],
            *(result[s]["threshold"] for s in ("raw", "transformed")),
        ]

    val, test = drifting(0), scenes(1, signal=0.7)
    on_val, across = stress_test(val, steps=5), stress_test(test, val, steps=5)
    assert choices(across) == choices(on_val) != choices(stress_test(test, steps=5))
    assert (on_val["protocol"], across["protocol"]) == ("test_to_test", "val_to_test")


def test_each_ablation_changes_what_it_names():
    found = stress_test(drifting(0, frames=4), steps=3, ablations=True)["ablations"]
    assert list(found) == list(ABLATIONS)
    assert found["tau_only"]["gamma"] == 0.6 != found["gamma_only"]["gamma"]
    assert found["gamma_only"]["tau"] == 0.015 != found["tau_only"]["tau"]
    assert found["no_dustbin"]["gamma"] is found["row_minmax"]["tau"] is None
    assert found["rank_loss_only"]["tau"] != found["drift_loss_only"]["tau"]
    assert found["grid"]["tau"] in TAUS
    assert found["grid"]["gamma"] in GAMMAS


def test_the_grid_takes_the_best_ap_of_the_sweep():
    trial = Trial.fitted(drifting(0), None, Settings(grid=True, learn="tau"))
    sweep = trial.sweep()
    assert trial.transformed.values["ap"] == max(sweep["transformed"]["ap"])
    assert sweep["raw"]["ap"] == trial.raw.values["ap"]


def test_thinning_keeps_whole_scenes_from_first_to_last():
    scores = scenes(0, frames=40)
    thin = scores.subsampled(len(scores.score) // 4)
    assert thin.truth.frame.tolist() == list(range(0, 40, 4))
    kept = scores.truth.scene[scores.pairs[0]] % 4 == 0
    assert torch.equal(thin.score, scores.score[kept])
    assert torch.equal(thin.positive, scores.positive[kept])


def test_unlisted_pairs_stay_at_zero_and_in_the_histograms():
    scores = scenes(0, listed=0.5)
    trial = Trial(scores, None, Settings(gamma=-0.5))
    assert torch.equal(trial.transformed.scores.pairs, scores.pairs)
    values, true = (np.concatenate([m[k].ravel() for m in matrices_of(scores)]) for k in (2, 4))
    for kind, kept in (("true", true), ("false", ~true)):
        expected = np.histogram(values[kept], 40, (0, 1))[0] / kept.sum()
        np.testing.assert_allclose(trial.histograms()["raw"][kind], expected)


def test_scores_that_are_all_equal_fit_to_finite_values():
    fitted = fit(pair_scores([np.ones((2, 2))], [[1, 2]], [[1, 2]]), Settings(steps=3))
    assert np.isfinite([fitted.tau, fitted.gamma]).all()


@pytest.mark.filterwarnings("ignore:.*undefined")
def test_what_cannot_be_fitted_is_named():
    scores = scenes(0)
    strangers = replace(scores.truth, identity=torch.arange(len(scores.truth)))
    with pytest.raises(InputError, match="no true pair"):
        stress_test(replace(scores, truth=strangers))
    with pytest.raises(InputError, match=r"diverged.*lower its learning rate"):
        stress_test(scores, learning_rate=1e4, steps=3)
    with pytest.warns(InputWarning, match="suit scores from 0 to 1"):
        stress_test(scores.rescored(scores.score * 50), steps=0)


@pytest.mark.parametrize(
    "wrong", [{"tau": 0}, {"gamma": np.nan}, {"learn": ["eta"]}, {"losses": []}, {"iterations": 0}]
)
def test_impossible_settings_are_refused(wrong):
    with pytest.raises(InputError):
        Settings(**wrong)
