"""Each stage of SGC-CCA on Terrace, beside the tests' one-scene version."""

from collections.abc import Iterator

import torch
from sklearn import metrics
from torch import Tensor

from benchmarks.recordings import like_terrace
from benchmarks.timing import Timing, seconds
from sgccca.core.scenes import labelled_batches
from sgccca.methods.sgc import SGC
from sgccca.methods.sgc.hierarchy import affinity_graph
from sgccca.metrics.clustering import clustering_scores
from tests.reference import sgc as reference
from tests.scenes import single_scenes

_BASELINE = "one scene at a time"
_EVERY = 100  # the slow versions get every hundredth scene
_BATCH_SIZE = 48


def measure() -> Iterator[Timing]:
    torch.manual_seed(0)
    recording, model = like_terrace(), SGC()
    scenes = len(recording.frames)
    batches = list(labelled_batches([recording]))
    graphs = [model.connect(batch) for batch, _ in batches]
    sample = [scene for graph in graphs for scene in single_scenes(graph.nodes)][::_EVERY]
    nodes = [reference.first_level(scene) for scene in sample]
    assert recording.identity is not None
    identities = [recording.identity[scene.row] for scene in sample]

    def timing(stage: str, ours: float, plain: float, baseline: str = _BASELINE) -> Timing:
        return Timing(
            f"{stage}, {recording.name}", "scene", ours / scenes, baseline, plain / len(sample)
        )

    # The baseline starts from nodes that have their features, so making those has its own row.
    described = seconds(lambda: [model.with_features(b) for b, _ in labelled_batches([recording])])
    yield Timing(f"SGC-CCA's nodes from the table, {recording.name}", "scene", described / scenes)
    yield timing(
        "SGC-CCA graph building",
        seconds(lambda: [affinity_graph(graph.nodes) for graph in graphs]),
        seconds(lambda: [reference.affinity_edges(scene) for scene in nodes]),
    )

    pool = model.examples([recording])
    truths = [
        graph
        for scene, identity in zip(nodes, identities, strict=True)
        for graph in reference.ground_truth_graphs(model, scene, identity.tolist())
    ]
    optimizer = torch.optim.Adam(model.parameters(), 0.01, fused=True)

    def step(loss: Tensor) -> None:
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    def epoch() -> None:
        for indices in torch.randperm(len(pool)).split(_BATCH_SIZE):
            step(model.loss(pool.collate(indices.tolist()))["connectivity"])

    plain_epoch = seconds(lambda: step(reference.loss(model, truths)))
    yield timing("SGC-CCA training, one epoch", seconds(epoch), plain_epoch)

    edges = [reference.affinity_edges(scene) for scene in nodes]
    with torch.inference_mode():
        model.eval()
        ours = seconds(lambda: [model(graph) for graph in graphs])
        plain = seconds(lambda: list(map(reference.clusters, [model] * len(nodes), nodes, edges)))
        found = [model(graph).cluster for graph in graphs]
        sampled = [model(model.connect(scene)).cluster for scene in sample]
    yield timing("SGC-CCA inference", ours, plain)

    def vectorised() -> None:
        for (batch, identity), cluster in zip(batches, found, strict=True):
            clustering_scores(batch.scene, identity, cluster, batch.num_scenes)

    def scikit_learn() -> None:
        for identity, cluster in zip(identities, sampled, strict=True):
            labels = identity.numpy(), cluster.numpy()
            metrics.adjusted_rand_score(*labels)
            metrics.adjusted_mutual_info_score(*labels)
            metrics.homogeneity_completeness_v_measure(*labels)

    times = seconds(vectorised), seconds(scikit_learn)
    yield timing("Five clustering metrics", *times, "scikit-learn per scene")
