import numpy as np
import pytest
import torch
from torch.testing import assert_close

from sgccca import Associator
from sgccca.io.own_rig.writer import write_rig
from sgccca.methods.raylink import RayLink
from sgccca.scenes import to_batch
from sgccca.simulate import simulate
from tests.methods.every import run
from tests.scenes import groups, single_scenes

pytest.importorskip("numba", reason="the extra `live` is not installed")


@pytest.fixture(scope="module")
def compiled():
    from sgccca.methods.raylink.compiled import CompiledRayLink

    return CompiledRayLink


def assert_same_answer(found, expected):
    assert torch.equal(found.pairs, expected.pairs)
    assert groups(found.cluster) == groups(expected.cluster)
    for name in ("affinity", "confidence", "position"):
        assert_close(
            getattr(found, name), getattr(expected, name), rtol=0, atol=2e-3, equal_nan=True
        )


def test_it_gives_the_batched_answers_on_every_kind_of_rig(compiled):
    for seed in range(24):
        model = RayLink(rounds=3 if seed % 4 else 1, trust=1.0).eval()
        quick = compiled(model)
        batch = to_batch(simulate(seed, 4, "broad", appearance=0.6 if seed % 2 else None))
        one_camera = batch.take_boxes(batch.camera == batch.camera[0])
        for scene in [*single_scenes(batch), single_scenes(one_camera)[0], batch]:
            assert_same_answer(run(quick, scene), run(model, scene))


def test_it_serves_live_instants(compiled, tmp_path):
    recording = simulate(0, 30)
    write_rig(recording, tmp_path)
    now = recording.at_frames([7])
    boxes = {name: now.box[now.camera == index] for index, name in enumerate(now.rig.names)}
    quick, usual = (Associator(tmp_path, method).instant(boxes) for method in (compiled(), None))
    for name in boxes:
        np.testing.assert_array_equal(quick[name].cluster, usual[name].cluster)
        np.testing.assert_allclose(quick[name].ground, usual[name].ground, atol=2e-3)


def test_boxes_without_height_stay_alone_and_unplaced(compiled):
    recording = simulate(0, 1)
    recording.table[["w", "h"]] = 0.0
    for method in (compiled(), RayLink.pretrained()):
        found = run(method, to_batch(recording))
        assert len(groups(found.cluster)) == len(recording)
        assert found.position.isnan().all()
