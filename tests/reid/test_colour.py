import cv2
import numpy as np
import pytest
import torch

from sgccca.errors import InputError
from sgccca.ops.colour import to_lab
from sgccca.reid import load_encoder


def dressed(shirt, trousers, background=(120, 120, 120)):
    crop = torch.tensor(background, dtype=torch.uint8).repeat(48, 15, 1)
    crop[:24, 3:12], crop[24:, 3:12] = torch.tensor(shirt), torch.tensor(trousers)
    return crop.permute(2, 0, 1)


def test_lab_is_opencvs():
    rgb = np.random.default_rng(0).random((30, 20, 3), np.float32)
    ours = to_lab(torch.from_numpy(rgb).permute(2, 0, 1)[None])[0].permute(1, 2, 0)
    assert ours.numpy() == pytest.approx(cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab), abs=0.5)


def test_colour_sees_what_is_worn_where_and_not_the_background():
    red, blue = (180, 40, 40), (30, 40, 120)
    crops = [dressed(red, blue), dressed(red, blue, (0, 255, 0))]
    crops += [dressed((190, 48, 45), (36, 44, 128)), dressed(blue, red)]
    features = load_encoder("colour")(torch.stack(crops))
    itself, elsewhere, brighter, exchanged = (features @ features[0]).tolist()
    assert itself == elsewhere == pytest.approx(1)
    assert brighter > 0.98 > 0.7 > exchanged


def test_colour_has_no_settings():
    with pytest.raises(InputError, match="its own size"):
        load_encoder("colour", size=(4, 4))
