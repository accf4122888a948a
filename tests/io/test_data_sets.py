import json

import numpy as np
import pytest
import torch

from sgccca.errors import InputError
from sgccca.geometry.projective import camera_centre, foot_points
from sgccca.io.mvor import mvor
from sgccca.io.terrace_video import terrace_detr, terrace_video
from sgccca.io.wildtrack import true_positions, wildtrack, wildtrack_detections


def misses(root, recording):
    ground = recording.rig.to_ground(foot_points(recording.box), recording.camera)
    return (ground - true_positions(root, recording)).norm(dim=1)


def test_wildtrack_has_the_published_counts_and_stands_on_its_positions(real_data):
    recording = wildtrack(real_data)
    assert (len(recording), recording.frames.tolist()) == (42_721, list(range(400)))
    assert misses(real_data, recording.at_frames(range(20))).nanmedian() < 0.25


def test_detector_boxes_take_each_identity_at_most_once(real_data):
    recording = wildtrack_detections(real_data)
    assert recording.frames.tolist() == [*range(288), *range(360, 400)]
    true = recording.table.assign(id=recording.identity.numpy()).query("id >= 0")
    assert 0 < len(true) < len(recording) == 76_174
    assert not true.duplicated(["frame", "camera", "id"]).any()
    test = recording.at_frames(range(360, 400))
    assert misses(real_data, test).nanmedian() < 0.3
    assert torch.equal(true_positions(real_data, test).isnan().any(1), test.identity < 0)


def test_mvor_has_the_published_test_part(real_data):
    recording = mvor(real_data)
    assert len(recording.frames) == 712
    test = recording.at_frames(recording.frames[-71:])
    boxes = test.table.assign(id=test.identity.numpy())
    pairs = boxes.merge(boxes, on="frame").query("camera_x < camera_y")
    assert len(pairs.groupby(["frame", "camera_x", "camera_y"])) == 213
    assert (len(pairs), (pairs["id_x"] == pairs["id_y"]).sum()) == (1800, 512)
    np.testing.assert_allclose(camera_centre(recording.rig.projection)[:, 2], 2.7, atol=0.2)


def test_terrace_video_has_features_and_footage(real_data):
    recording = terrace_video(real_data)
    assert (len(recording.frames), recording.encoder) == (577, "osnet")
    assert recording.embedding.shape == (len(recording), 512)
    assert recording.footage["c2"].source == real_data / "Terrace-3fps" / "c2.mp4"
    assert float(recording.rig.units_per_metre[0]) == pytest.approx(50.83, rel=0.35)


@pytest.mark.parametrize("content", ['{"cut": [1,', "[]", json.dumps({"cameras_info": 3})])
def test_a_damaged_file_is_named(tmp_path, content):
    (tmp_path / "MVOR").mkdir()
    (tmp_path / "MVOR" / "camma_mvor_2018_v2.json").write_text(content)
    with pytest.raises(InputError, match=r"camma_mvor_2018_v2\.json.*restore"):
        mvor(tmp_path)


def test_wildtrack_finds_its_pictures_and_names_a_missing_file(real_data, tmp_path):
    base = tmp_path / "Wildtrack"
    (base / "Image_subsets" / "C2").mkdir(parents=True)
    (base / "calibrations").symlink_to(real_data / "Wildtrack" / "calibrations")
    with pytest.raises(InputError, match=r"00000000\.json: cannot be read"):
        wildtrack(tmp_path)
    (base / "annotations_positions").symlink_to(real_data / "Wildtrack" / "annotations_positions")
    footage = wildtrack(tmp_path).footage
    assert list(footage) == ["C2"]
    assert footage["C2"].source[3] == base / "Image_subsets" / "C2" / "00000015.png"


def test_clipping_names_more_boxes_at_the_border(real_data):
    plain, clipped = (wildtrack_detections(real_data, clip) for clip in (False, True))
    gained = plain.box[(plain.identity == -1) & (clipped.identity != -1)]
    at_border = (gained[:, 0] < 30) | (gained[:, 2] > 1890) | (gained[:, 3] > 1050)
    assert len(gained) > 100
    assert at_border.float().mean() > 0.8


def test_only_unmatched_boxes_outside_the_labelled_area_are_unlabelled(real_data):
    plain, marked = (wildtrack_detections(real_data, True, ignore) for ignore in (False, True))
    assert torch.equal(marked.identity.clamp(min=-1), plain.identity)
    unlabelled = marked.identity[marked.identity < -1]
    assert len(unlabelled.unique()) == len(unlabelled)
    assert len(unlabelled) / (plain.identity == -1).sum() == pytest.approx(0.76, abs=0.01)


def test_terrace_detr_finds_most_of_the_labelled_boxes(real_data):
    found, truth = terrace_detr(real_data), terrace_video(real_data)
    assert (found.frames.tolist(), found.fps) == (truth.frames.tolist(), 3)
    assert (found.identity >= 0).sum() / len(truth) == pytest.approx(0.84, abs=0.01)
    assert found.table["score"].between(0.3, 1).all()


def test_terrace_detr_says_that_it_cannot_be_downloaded(tmp_path):
    with pytest.raises(InputError, match=r"has no rig Terrace-detr.*no public address"):
        terrace_detr(tmp_path)
