"""Other devices and precisions than the CPU's float32."""

import pytest
import torch
from torch.testing import assert_close

from sgccca.core.scenes import to_batch
from sgccca.metrics.assignment import AssignmentMetrics
from sgccca.metrics.clustering import ClusteringMetrics, clustering_scores
from sgccca.metrics.consistency import GlobalMetrics
from sgccca.metrics.ranking import RankingMetrics
from tests.methods.every import CONFIGS, built, run, scenes_for_all
from tests.runs import SMALL, metrics_of
from tests.scenes import groups

FAMILIES = (ClusteringMetrics, RankingMetrics, AssignmentMetrics, GlobalMetrics)
each_method = pytest.mark.parametrize("name", sorted(CONFIGS))


def measured(metrics, batch, association, identity):
    values = {}
    for metric in metrics:
        metric.update(batch, association, identity)
        values |= {key: float(value) for key, value in metric.compute().items()}
    return values


def labelled_batch():
    batch = to_batch(scenes_for_all())
    return batch, scenes_for_all().identity[batch.row]


@each_method
def test_no_tensor_is_made_on_the_default_device(name):
    """With the default set to `meta`, such a tensor fails as a CPU one would beside a GPU's."""
    method, (batch, identity) = built(name), labelled_batch()
    expected, fresh = run(method, batch), labelled_batch()[0]
    step = method.examples([scenes_for_all()]).collate(range(4)) if method.trainable else None
    with torch.device("meta"):
        found = run(method, fresh)
        scores = clustering_scores(fresh.scene, identity, found.cluster, fresh.num_scenes)
        loss = sum(method.loss(step).values()) if step else torch.zeros((), device="cpu")
    assert torch.equal(found.cluster, expected.cluster)
    assert scores.isfinite().all()
    assert loss.isfinite()


@pytest.mark.parametrize("name", [name for name in sorted(CONFIGS) if built(name).trainable])
def test_mixed_precision_trains_and_scores_nearly_as_full_precision(name):
    method, (batch, _) = built(name), labelled_batch()
    graph, step = method.connect(batch), method.examples([scenes_for_all()]).collate(range(8))
    results = []
    for mixed in (False, True):
        torch.manual_seed(0)
        with torch.autocast("cpu", torch.bfloat16, mixed):
            results.append((sum(method.loss(step).values()), method(graph)))
    (loss, full), (mixed_loss, mixed) = results
    mixed_loss.backward()
    assert_close(mixed_loss, loss, rtol=0.05, atol=0)
    assert_close(mixed.affinity, full.affinity, rtol=0, atol=0.05)


@each_method
def test_mixed_precision_leaves_geometry_alone(name):
    method, (batch, _) = built(name), labelled_batch()
    full = method.connect(batch)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = method.connect(batch)
        scores = [method(graph).affinity for graph in (mixed, full)]
    assert_close(
        [mixed.edges, mixed.edge_features], [full.edges, full.edge_features], rtol=0, atol=0
    )
    if not method.trainable:
        assert torch.equal(scores[0], method(full).affinity)


def test_a_whole_run_in_mixed_precision(sgccca, tmp_path):
    words = ["trainer.precision=bf16-mixed", "method.layer=gat", f"output_dir={tmp_path}"]
    with_stress = [word for word in SMALL if "stress" not in word]
    assert sgccca("train", *with_stress, "callbacks.stress.steps=3", *words)[0] == 0
    assert metrics_of(tmp_path)["test"]["ari"] > 0.5
    assert metrics_of(tmp_path)["stress"]["transformed"]["ap"] > 0.5


@pytest.mark.cuda
@each_method
def test_a_gpu_gives_the_cpus_answers_and_metrics(name):
    method, (batch, identity) = built(name), labelled_batch()
    expected = run(method, batch)
    on_gpu = batch.to("cuda")
    found = run(method.cuda(), on_gpu)
    assert found.cluster.is_cuda
    assert_close(
        [found.pairs.cpu(), found.affinity.cpu()],
        [expected.pairs, expected.affinity],
        rtol=0,
        atol=1e-3,
    )
    same = groups(found.cluster) & groups(expected.cluster)
    assert len(same) >= 0.98 * len(groups(expected.cluster))  # rounding may break a near tie
    metrics = measured([f().cuda() for f in FAMILIES], on_gpu, expected.to("cuda"), identity.cuda())
    assert metrics == pytest.approx(
        measured([f() for f in FAMILIES], batch, expected, identity), nan_ok=True
    )


@pytest.mark.cuda
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("name", ["sgc", "raylink"])
def test_a_model_trained_on_a_gpu_scores_the_same_on_the_cpu(sgccca, tmp_path, name, precision):
    gpu = ["trainer.accelerator=cuda", f"trainer.precision={precision}", f"method={name}"]
    assert sgccca("train", *SMALL, *gpu, f"output_dir={tmp_path / 'gpu'}")[0] == 0
    cpu = ["trainer.accelerator=cpu", f"checkpoint={tmp_path / 'gpu/best.ckpt'}"]
    assert sgccca("evaluate", *SMALL, *cpu, f"output_dir={tmp_path / 'cpu'}")[0] == 0
    on_gpu, on_cpu = (metrics_of(tmp_path / device)["test"]["ari"] for device in ("gpu", "cpu"))
    assert on_gpu == pytest.approx(on_cpu, abs=0.03)
