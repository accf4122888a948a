"""The public building blocks, and the two examples that are made of them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import ot
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.nn.utils.rnn import pad_sequence

from examples.own_encoder import CropNet
from examples.transformer import SceneTransformer
from sgccca import Camera, Footage, Method, Recording, Rig, load_method, parts, to_batch
from sgccca.simulate import simulate
from tests.runs import QUICK, SMALL, metrics_of


def coloured_people(folder):
    """Five people in random places, whom only their colours tell apart."""
    folder, rng, rows = Path(folder), np.random.default_rng(0), []
    colours = rng.integers(0, 256, (5, 3))
    for camera in range(2):
        (pictures := folder / "ab"[camera]).mkdir(exist_ok=True)
        for frame in range(30):
            people = rng.permutation(5)
            stripes = (colours[people] + rng.normal(0, 8, (16, 5, 3))).clip(0, 255).repeat(8, 1)
            Image.fromarray(stripes.astype(np.uint8)).save(pictures / f"{frame}.png")
            rows += [(frame, camera, 8 * at, 0, 8, 16, who) for at, who in enumerate(people)]
    table = pd.DataFrame(rows, columns=["frame", "camera", "x", "y", "w", "h", "id"])
    rig = Rig.from_cameras([Camera(name, (40, 16)) for name in "ab"])
    footage = {name: Footage(folder / name) for name in "ab"}
    return Recording(rig, table, torch.tensor(table["id"].to_numpy()), footage=footage)


def test_padding_is_torchs_and_finds_each_pair():
    graph = Method().connect(to_batch(simulate(0, 6)))
    batch, padding = graph.nodes, parts.Padding(graph.nodes)
    padded = padding.pad(batch.box, -1)
    expected = pad_sequence(batch.box.split(batch.scene_sizes.tolist()), True, -1)
    assert torch.equal(padded, expected)
    assert torch.equal(padding.mask, (expected == -1).all(2))
    offsets = padding.at_pairs(padded[:, :, None] - padded[:, None], graph.edges)
    assert torch.equal(offsets, torch.sub(*batch.box[graph.edges]))


def test_sinkhorn_is_pots_with_a_dustbin():
    graph = Method().connect(to_batch(simulate(0, 1, cameras=2)))
    rows, columns = graph.nodes.view.bincount().tolist()
    score = torch.randn(rows, columns, generator=torch.Generator().manual_seed(0))
    cost = -np.pad(score.double().numpy(), (0, 1), constant_values=0.3)
    plan = ot.sinkhorn([1.0] * rows + [columns], [1.0] * columns + [rows], cost, 1.0)
    found = parts.sinkhorn(graph, score.flatten(), 0.3, iterations=100)
    np.testing.assert_allclose(found, plan[:-1, :-1].ravel(), atol=1e-6)
    alone = Method().connect(graph.nodes.take_boxes(graph.nodes.view == 0))
    assert len(parts.sinkhorn(alone, score.flatten()[:0])) == 0


@pytest.mark.parametrize("augment", [None, parts.drop_boxes])
def test_each_sampled_box_has_its_own_crop_and_identity(tmp_path, augment):
    whole = coloured_people(tmp_path)
    shuffled = whole.take(np.random.default_rng(0).permutation(len(whole)))
    training = [shuffled.at_frames(range(10)), shuffled.at_frames(range(10, 30))]
    sampler = parts.SceneSampler.of(CropNet(), training, augment)
    for scene, recording in ((3, training[0]), (24, training[1])):
        graph, identity = sampler.collate([scene, scene])
        rows = graph.nodes.row
        assert torch.equal(identity, recording.identity[rows])
        assert torch.equal(graph.nodes.crops, parts.load_crops(recording, rows, (32, 16)))
    unlabelled = [replace(recording, identity=None) for recording in training]
    assert parts.SceneSampler.of(CropNet(), unlabelled, augment).collate([0])[1] is None


def test_an_encoder_trains_end_to_end(sgccca, tmp_path):
    own = f"+setup.recordings.own={{_target_:{__name__}.coloured_people,folder:{tmp_path}}}"
    words = ["setup=mvor", "~setup.recordings.mvor", own, "method=examples.own_encoder:CropNet"]
    words += ["training.batch_size=4", "trainer.max_epochs=4", f"output_dir={tmp_path / 'run'}"]
    assert sgccca("train", *words, *QUICK)[0] == 0
    assert metrics_of(tmp_path / "run")["test"]["ari"] == 1
    torch.manual_seed(0)
    models = CropNet(), load_method(tmp_path / "run/best.ckpt", method=CropNet)
    before, after = (model.encoder.network[0].weight for model in models)
    assert 1e-3 < (after - before).abs().max() < 0.05  # the run's own first weights, moved


def test_the_transformer_learns_and_evaluate_takes_its_own_advice(repository, sgccca, tmp_path):
    words = [*SMALL, "--config-dir", repository / "examples/conf", "method=transformer"]
    assert sgccca("train", *words, "training.batch_size=4", f"output_dir={tmp_path}")[0] == 0
    assert metrics_of(tmp_path)["test"]["ari"] > 0.8

    words = [*SMALL, f"checkpoint={tmp_path / 'best.ckpt'}"]
    named = f"method={SceneTransformer.__module__}:SceneTransformer"
    assert sgccca("evaluate", *words, named, f"output_dir={tmp_path / 'again'}")[0] == 0
    assert metrics_of(tmp_path / "again")["test"] == metrics_of(tmp_path)["test"]
    more = ["trainer.max_epochs=1", f"output_dir={tmp_path / 'further'}"]
    assert sgccca("train", *words, named, *more)[0] == 0
