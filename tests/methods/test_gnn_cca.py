import pytest
import torch
from torch.testing import assert_close

from sgccca.core.scenes import to_batch
from sgccca.methods.gnn_cca import GnnCca
from sgccca.methods.scorer import summed_ari
from sgccca.simulate import simulate
from tests.scenes import double_batch, random_recording


def plain_probabilities(model, batch):
    """{(source, target): probability}, edge by edge."""
    node = list(model.node_encoder(batch.embedding))
    edge = {}
    for i, j in torch.cartesian_prod(*[torch.arange(len(batch))] * 2).tolist():
        if batch.camera[i] != batch.camera[j]:
            step, (a, b) = batch.ground[i] - batch.ground[j], batch.embedding[[i, j]]
            measures = [step.norm(), step.abs().sum(), (a - b).norm(), a @ b]
            edge[i, j] = model.edge_encoder(torch.stack(measures))
    for _ in range(model.steps):
        edge = {
            (i, j): model.update_edge(torch.cat([node[i], node[j], state])).relu()
            for (i, j), state in edge.items()
        }
        node = [
            sum(model.update_node(torch.cat([own, edge[e]])).relu() for e in edge if e[0] == i)
            for i, own in enumerate(node)
        ]
    return {ends: model.classifier(state).sigmoid() for ends, state in edge.items()}


@torch.no_grad()
def test_the_network_equals_its_plain_version():
    torch.manual_seed(0)
    model, batch = GnnCca(embedding_size=8).double(), double_batch(random_recording(1, frames=1))
    model.update_edge.weight.add_(0.02 * torch.randn(6, 70))  # so that the nodes matter
    found, plain = model(model.connect(batch)), plain_probabilities(model, batch)
    expected = torch.cat([(plain[i, j] + plain[j, i]) / 2 for i, j in found.pairs.T.tolist()])
    assert expected.std() > 0.01
    assert_close(found.affinity, expected.float())


@pytest.mark.parametrize("seed", [0, 1])
def test_it_learns_and_its_narrow_layers_do_not_die(seed):
    torch.manual_seed(seed)
    model, recording = GnnCca(embedding_size=32), simulate(0, 40, people=4, appearance=0.8)
    examples = model.examples([recording])
    optimizer = torch.optim.SGD(model.parameters(), 0.02, momentum=0.9)
    for _ in range(120):
        optimizer.zero_grad()
        model.loss(examples.collate(torch.randint(len(examples), (4,)).tolist()))[
            "edges"
        ].backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    batch = to_batch(recording)
    cluster = model(model.connect(batch)).cluster
    assert summed_ari(batch, cluster, recording.identity[batch.row]) / batch.num_scenes > 0.7
