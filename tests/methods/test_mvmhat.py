import json
import math
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch
import transformers
import yaml
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import average_precision_score
from torch.nn.functional import normalize

from benchmarks.footage import write_video
from sgccca.core.scenes import to_batch
from sgccca.errors import InputError
from sgccca.io.own_rig import read_rig
from sgccca.methods.appearance import Appearance
from sgccca.methods.checkpoint import load_method
from sgccca.methods.mvmhat import MvMHAT, cycle_losses
from sgccca.ops.graphs import same_person
from sgccca.reid import load_encoder
from sgccca.simulate import simulate
from tests.reid.made import save_onnx


def soft_match(similarity, softness=0.1):
    return (similarity * math.log(similarity.shape[1]) / softness).softmax(1)


def plain_losses(pictures):
    """The paper's formulas, one matrix at a time."""

    def loss(similarity):
        cycle = soft_match(similarity) @ soft_match(similarity.T)
        rivals = cycle - cycle.diag().diag()
        return torch.cat([rivals.amax(side) + 0.5 - cycle.diag() for side in (0, 1)]).relu().mean()

    symmetric, transitive = [], []
    for columns, rows in combinations(sorted(pictures, key=len), 2):
        symmetric.append(loss(rows @ columns.T))
        thirds = [third for third in pictures if third is not rows and third is not columns]
        transitive += [loss(rows @ third.T @ third @ columns.T) for third in thirds]
    return torch.stack(symmetric).mean(), torch.stack(transitive).mean()


def test_the_padded_losses_equal_the_plain_formulas():
    torch.manual_seed(0)
    present = torch.arange(5) < torch.tensor([[3, 5, 1, 3], [4, 0, 2, 4]])[..., None]
    features = normalize(torch.randn(2, 4, 5, 6) + 1, dim=3) * present[..., None]
    clips = [
        [features[b, v][present[b, v]] for v in range(4) if present[b, v].any()] for b in (0, 1)
    ]
    expected = torch.tensor([plain_losses(clip) for clip in clips]).mean(0)
    torch.testing.assert_close(
        torch.stack(list(cycle_losses(features, present).values())), expected
    )


def test_two_pictures_alone_have_no_transitive_loss():
    losses = cycle_losses(torch.eye(3).expand(1, 2, 3, 3), torch.ones(1, 2, 3, dtype=torch.bool))
    assert losses == {"symmetric": 0, "transitive": 0}


@pytest.fixture(scope="module")
def recording():
    """Each person's feature lies beside a larger one of the camera, as its colour cast would."""
    recording, generator = simulate(0, 60, false=0.0), torch.Generator().manual_seed(0)
    looks = torch.randn(int(recording.identity.max()) + 1, 16, generator=generator)
    cast = 6 * torch.randn(len(recording.rig), 8, generator=generator)[recording.camera]
    return replace(recording, embedding=torch.cat([looks[recording.identity], cast], 1))


def test_it_starts_at_its_features_and_improves_on_them_without_labels(recording):
    torch.manual_seed(0)
    method, held_out = (
        MvMHAT(embedding_size=24, hidden=64, dropout=0),
        recording.at_frames(range(45, 60)),
    )
    graph = method.connect(to_batch(held_out))
    truth = same_person(held_out.identity[graph.nodes.row], graph.edges)
    start = Appearance().score(graph)
    torch.testing.assert_close((2 * method(graph).affinity - 1).relu(), start)

    examples = method.examples([replace(recording.at_frames(range(45)), identity=None)])
    optimizer = torch.optim.Adam(method.parameters(), 1e-2)
    for _ in range(60):
        optimizer.zero_grad()
        clips = examples.collate(torch.randint(len(examples), (4,)).tolist())
        sum(method.loss(clips).values()).backward()
        optimizer.step()
    before, after = (
        average_precision_score(truth, s.detach()) for s in (start, method.score(graph))
    )
    assert after > before + 0.1


def test_a_clip_is_a_few_cameras_at_two_instants(recording):
    examples = MvMHAT(embedding_size=24, cameras=2).examples([recording])
    place = examples.collate([5, len(examples) - 1]).place
    assert [len(place[1, place[0] == clip].unique()) for clip in (0, 1)] == [4, 2]
    assert len(place.unique(dim=1).T) == len(place.T)


@torch.no_grad()
def test_the_papers_decoding(recording):
    scene = recording.at_frames([10])
    scene = replace(scene, embedding=scene.embedding[:, :16])
    batch = to_batch(scene.take(scene.camera < 2))
    method = MvMHAT(embedding_size=16, decoding="paper").eval()
    association = method(method.connect(batch))
    cosine = batch.embedding[batch.camera == 0] @ batch.embedding[batch.camera == 1].T
    soft = (soft_match(cosine, 0.5) + soft_match(cosine.T, 0.5).T) / 2
    torch.testing.assert_close(association.affinity, soft.flatten())
    matched = np.zeros(soft.shape, bool)
    matched[linear_sum_assignment(soft * (soft >= 0.5), maximize=True)] = True
    first, second = association.cluster[association.pairs]
    assert (first == second).any()
    assert (first == second).tolist() == (matched & (soft >= 0.5).numpy()).flatten().tolist()


def test_the_encoder_itself_trains_and_returns_from_its_checkpoint(sgccca, tmp_path):
    picture = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
    write_video(tmp_path / "v.mp4", [picture] * 10)
    cameras = {name: {"size": [96, 64], "video": "v.mp4"} for name in "ab"}
    (tmp_path / "rig.yaml").write_text(yaml.safe_dump({"cameras": cameras}))
    rows = [f"{f},{c},{30 * i},5,25,50,{i}" for f in range(10) for c in "ab" for i in range(3)]
    (tmp_path / "detections.csv").write_text("\n".join(["frame,camera,x,y,w,h,id", *rows]))
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    transformers.ResNetModel(config).save_pretrained(tmp_path / "tiny")
    (tmp_path / "tiny" / "preprocessor_config.json").write_text("{}")

    spec, run = f"hf:{tmp_path / 'tiny'}", tmp_path / "run"
    words = ["setup=rig", f"data.rig={tmp_path}", "method=mvmhat", f"method.encoder={spec}"]
    words += ["trainer.max_epochs=1", "logger.mode=disabled", f"output_dir={run}"]
    status, _, error = sgccca("train", *words)
    assert status == 0, error
    assert (
        json.loads((run / "metrics.json").read_text())["run"]["features"] == "hf:tiny, fine-tuned"
    )
    trained, first = load_method(run / "best.ckpt").network, load_encoder(spec)
    assert not torch.equal(next(trained.parameters()), next(first.parameters()))

    rig = read_rig(tmp_path)
    for change, message in [({"x": 500}, "lie outside"), ({"frame": 10}, "has 10 pictures")]:
        with pytest.raises(InputError, match=message):
            MvMHAT(encoder=spec).check_inputs(replace(rig, table=rig.table.assign(**change)))


def test_an_onnx_encoder_cannot_be_trained(tmp_path):
    with pytest.raises(InputError, match="no weights that can be trained"):
        MvMHAT(encoder=save_onnx(tmp_path / "m.onnx"))
