import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.functional import interpolate

from sgccca.errors import InputError, InputWarning
from sgccca.video import load_crops
from sgccca.video.crops import check_boxes
from tests.video.made import SIZE, number_in, numbered_video, recording_of


@pytest.mark.parametrize(
    ("box", "window"),
    [
        ((10, 5, 20, 40), (10, 5, 30, 45)),
        ((10.6, 5.2, 20, 40), (10, 5, 31, 46)),
        ((-500, 30, 520, 900), (0, 30, 20, 64)),
        ((40, 20, 0, 0), (40, 20, 41, 21)),
        ((200, 20, 10, 10), (95, 20, 96, 30)),
    ],
)
def test_a_crop_is_the_bilinear_resize_of_the_visible_part(tmp_path, box, window):
    pixels = np.random.default_rng(0).integers(0, 256, (*SIZE[::-1], 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "0.png")
    crop = load_crops(recording_of(tmp_path, boxes=[box]), [0], (32, 24))
    left, top, right, bottom = window
    visible = torch.tensor(pixels[top:bottom, left:right]).permute(2, 0, 1)[None].float()
    expected = interpolate(visible, (32, 24), mode="bilinear", antialias=True)
    assert crop.dtype == torch.uint8
    assert (crop - expected).abs().max() <= 1.01


def test_crops_come_in_the_order_of_the_rows_asked_for(tmp_path):
    recording = recording_of(numbered_video(tmp_path / "v.mp4", 30), frames=[20, 3, 29, 11])
    crops = load_crops(recording, torch.tensor([2, 1, 2, 0]), SIZE[::-1])
    assert [number_in(crop.permute(1, 2, 0)) for crop in crops] == [29, 3, 29, 20]
    assert load_crops(recording, [], (8, 4)).shape == (0, 3, 8, 4)


def test_a_stray_box_outside_the_picture_warns_and_many_stop(tmp_path):
    inside, outside = (-5, 5, 10, 10), (96, 5, 10, 10)
    check_boxes(recording_of(tmp_path, boxes=[inside]))
    with pytest.warns(InputWarning, match='1 of the 40 boxes of camera "a" lie outside'):
        check_boxes(recording_of(tmp_path, boxes=[inside] * 39 + [outside]))
    with pytest.raises(InputError, match="96×64 picture, the first in frame 7 at x 96, y 5"):
        check_boxes(recording_of(tmp_path, frames=[7], boxes=[inside, outside]))
