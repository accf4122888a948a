import pytest
import torch
from torch.testing import assert_close

from sgccca import to_batch
from sgccca.geometry.person import person_heights
from sgccca.geometry.projective import foot_points, transform
from sgccca.ops.augmentation import drop_boxes, jitter_boxes, move_ground
from sgccca.ops.graphs import cross_camera_pairs, pair_distances
from sgccca.simulate import simulate


@pytest.fixture
def batch():
    torch.manual_seed(0)
    return to_batch(simulate(0, 60, projection=True))


def test_a_moved_ground_keeps_distances_and_heights_and_agrees_with_its_cameras(batch):
    moved, pairs = move_ground(batch), cross_camera_pairs(batch)
    assert (moved.ground - batch.ground).norm(dim=1).mean() > 3
    assert torch.equal(cross_camera_pairs(moved), pairs)
    for measure in (
        lambda b: pair_distances(b.ground, pairs),
        lambda b: person_heights(b.rig, b.box, b.camera).float(),
    ):
        assert_close(measure(moved), measure(batch), rtol=0, atol=1e-4)
    on_floor = torch.nn.functional.pad(moved.ground.double(), (0, 1))
    pixels = transform(moved.rig.projection[moved.camera], on_floor)[0]
    assert_close(pixels.float(), foot_points(batch.box), rtol=0, atol=0.01)


def test_calibration_error_moves_cameras_against_each_other(batch):
    moved, pairs = move_ground(batch, error=0.2), cross_camera_pairs(batch)
    change = pair_distances(moved.ground, pairs) - pair_distances(batch.ground, pairs)
    assert change.std() == pytest.approx(0.2 * 2**0.5, rel=0.15)


def test_jitter_has_its_size_and_moves_the_ground_position(batch):
    noisy = jitter_boxes(batch, 0.06)
    noise = (noisy.box - batch.box) / (batch.box[:, 3:] - batch.box[:, 1:2])
    assert noise.std() == pytest.approx(0.06 / 3**0.5, rel=0.15)  # of a uniform deviation
    expected = batch.rig.to_ground(foot_points(noisy.box), batch.camera)
    assert_close(noisy.ground, expected.float())


def test_dropped_boxes_take_their_identities_along(batch):
    fewer, identity = drop_boxes(batch, batch.row, 0.4)
    assert torch.equal(fewer.row, identity)
    assert len(fewer) / len(batch) == pytest.approx(0.8, abs=0.05)
