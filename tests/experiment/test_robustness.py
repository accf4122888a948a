"""Faults of the test split alone, from the configuration to a curve."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from sgccca import InputError
from sgccca.geometry.projective import camera_centre, foot_points
from sgccca.simulate import simulate
from sgccca.simulate.perturb import Perturbation
from tests.runs import SMALL, metrics_of


@pytest.fixture(scope="module")
def clean():
    return simulate(0, 80, false=0, appearance=0.8, projection=True)


def test_each_fault_has_its_stated_size_and_a_larger_one_only_adds(clean):
    moved = Perturbation(jitter=0.05)(clean).table[["x", "y"]] - clean.table[["x", "y"]]
    assert (moved.to_numpy() / clean.table[["h"]].to_numpy()).std() == pytest.approx(0.05, 0.05)
    few, fewer = (Perturbation(missed_boxes=share)(clean) for share in (0.2, 0.4))
    assert len(fewer) / len(clean) == pytest.approx(0.6, abs=0.04)
    assert {*fewer.table["x"]} < {*few.table["x"]}
    more, most = (Perturbation(false_boxes=share)(clean) for share in (0.1, 0.3))
    assert (most.identity == -1).sum() == round(0.3 * len(clean)) == len(most) - len(clean)
    assert {*clean.table["x"]} < {*more.table["x"]} < {*most.table["x"]}
    assert len(Perturbation(dropped_cameras=2)(clean).camera.unique()) == 2
    with pytest.raises(InputError, match="leaves fewer than two"):
        Perturbation(dropped_cameras=3)(clean)


def test_a_calibration_error_turns_each_camera_where_it_stands(clean):
    before, after = clean.rig.projection, Perturbation(calibration_error=2)(clean).rig.projection
    torch.testing.assert_close(camera_centre(after), camera_centre(before))
    turn = before[..., :3].inverse() @ after[..., :3]
    np.testing.assert_allclose(((turn.diagonal(0, 1, 2).sum(1) - 1) / 2).acos().rad2deg(), 2)

    flat = replace(clean, rig=replace(clean.rig, projection=before * torch.nan))
    feet = foot_points(clean.box), clean.camera
    full, implied = (Perturbation(calibration_error=2)(r).rig for r in (clean, flat))
    assert not implied.has_projection.any()
    assert (implied.to_ground(*feet) - full.to_ground(*feet)).norm(dim=1).nanmedian() < 0.05
    assert (implied.to_ground(*feet) - flat.rig.to_ground(*feet)).norm(dim=1).nanmedian() > 0.1


def test_a_sweep_changes_the_test_alone_and_is_drawn_as_one_curve(sgccca, tmp_path):
    swept = "perturb.calibration_error=0,3,9"
    words = [*SMALL, "method=distance", swept, f"output_dir={tmp_path / 'runs'}"]
    assert sgccca("evaluate", "-m", *words)[0] == 0
    reports = [metrics_of(file.parent) for file in sorted(tmp_path.glob("runs/*/metrics.json"))]
    assert reports[0]["val"] == reports[1]["val"] == reports[2]["val"]
    assert reports[0]["test"]["acc"] > reports[1]["test"]["acc"] > reports[2]["test"]["acc"]
    assert sgccca("plot", tmp_path / "runs", "-o", tmp_path, "--metrics", "acc")[0] == 0
    curves = [file.stem for file in tmp_path.glob("sweep-*.png")]
    assert curves == ["sweep-perturb.calibration_error"]
