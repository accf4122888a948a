import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from PIL import Image

from sgccca.errors import InputWarning
from sgccca.io.own_rig import read_rig, read_rig_config
from sgccca.io.own_rig.writer import write_rig
from sgccca.simulate import simulate
from sgccca.site import Site
from sgccca.site.layout import mapped

TO_PLAN = np.array([[37.0, 0, 450], [0, -37, 300], [0, 0, 1]])
CORNERS = np.array([[-2.0, -2], [2, -2], [2, 2], [-2, 2], [0.5, 0]])
PLACED = {"image": "floor.png", "points": np.hstack([mapped(TO_PLAN, CORNERS), CORNERS]).tolist()}


@pytest.fixture
def clicked(tmp_path, monkeypatch):
    """An uncalibrated rig, and `save(ground)`, which writes where its cameras see the corners."""
    monkeypatch.chdir(tmp_path)
    truth = simulate(0, 30, "mild", cameras=2)
    write_rig(truth, tmp_path, calibrated=False)
    Image.new("RGB", (900, 600)).save("floor.png")
    seen = [
        mapped(h.inverse().numpy(), CORNERS - truth.rig.origin[0].numpy())
        for h in truth.rig.homography
    ]

    def save(ground, unit="", **keys):
        rows = np.vstack([np.hstack([pixels, ground]) for pixels in seen])
        table = pd.DataFrame(rows, columns=["u", "v", f"x{unit}", f"y{unit}"])
        table.assign(camera=np.repeat(truth.rig.names, 5)).to_csv("points.csv", index=False)
        with (tmp_path / "rig.yaml").open("a") as file:
            file.write(yaml.safe_dump(keys) if keys else "")
        return torch.from_numpy(seen[0])

    return save


def on_plan(pixels):
    rig = read_rig("new").rig
    ground = (rig.to_ground(pixels, torch.zeros(5, dtype=int)) + rig.origin[0]).numpy()
    return ground, mapped(Site.of(read_rig_config("new"), rig).to_map, ground)


@pytest.mark.parametrize("keys", [{}, {"plan": "floor.png"}, {"plan": PLACED}])
def test_pixels_of_the_plan_come_back_without_a_scale(keys, clicked, sgccca):
    pixels = clicked(mapped(TO_PLAN, CORNERS), **keys)
    flags = [] if keys else ["--plan", "floor.png"]
    status, _, errors = sgccca("calibrate", ".", "--points", "points.csv", *flags, "-o", "new")
    assert status == 0, errors
    ground, found = on_plan(pixels)
    assert found == pytest.approx(mapped(TO_PLAN, CORNERS), abs=0.01)
    assert np.linalg.norm(ground[1] - ground[0]) == pytest.approx(4, rel=0.08)


@pytest.mark.parametrize(("scale", "unit"), [(1, ""), (100, " (cm)")])
def test_points_on_the_ground_stay_so_beside_a_placed_plan(scale, unit, clicked, sgccca):
    pixels = clicked(CORNERS * scale, unit, plan=PLACED)
    assert sgccca("calibrate", ".", "--points", "points.csv", "-o", "new")[0] == 0
    assert on_plan(pixels)[0] == pytest.approx(CORNERS, abs=0.001)


def test_metres_are_not_taken_for_pixels_and_shapes_leave_with_their_frame(clicked, sgccca):
    door = {"camera": "c0", "pixels": [[9, 700], [99, 700]]}
    clicked(CORNERS, plan="floor.png", lines={"door": door, "gate": [[0, 0], [1, 0]]})
    words = "calibrate", ".", "--points", "points.csv", "-o", "new"
    assert "do not look like pixels of the 900×600 plan" in sgccca(*words)[2]
    clicked(mapped(TO_PLAN, CORNERS))
    with pytest.warns(InputWarning, match='line "gate" is left out'):
        assert sgccca(*words)[0] == 0
    assert list(read_rig_config("new").lines) == ["door"]
