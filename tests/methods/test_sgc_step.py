"""What a GPU needs of a training step, shown without one."""

import pytest
import torch
from torch._inductor.utils import get_first_incompatible_cudagraph_node
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

from sgccca.methods.sgc import SGC, SGCPlus
from sgccca.ops.sparse import Incidence, at_edges, sparse_product
from sgccca.simulate import simulate

BATCH = 6
METHODS = {"sgc": SGC, "sgc_plus": SGCPlus, "gat": lambda **s: SGC(layer="gat", **s)}


@pytest.fixture(params=METHODS)
def training(request):
    torch.manual_seed(0)
    model = METHODS[request.param](dropout=0.0)
    return model, model.examples([simulate(0, 12, people=4), simulate(1, 12, people=12)])


def loss_and_gradients(model, loss, examples):
    value = loss(examples)["connectivity"]
    return [value, *torch.autograd.grad(value, list(model.parameters()))]


def test_a_whole_step_runs_on_tensors_that_have_no_values(training):
    """On `meta`, reading a value fails, and so does any shape that depends on one."""
    model, pool = training
    model, pool = model.to("meta"), pool.to("meta")
    model.network.dropout.p = 0.1
    optimizer = torch.optim.Adam(model.parameters())
    for examples in (pool, pool.with_fixed_shapes(BATCH)):
        model.loss(examples.collate(range(BATCH)))["connectivity"].backward()
        optimizer.step()
    assert all(weight.grad.is_meta for weight in model.parameters())


def test_one_graph_serves_every_batch_and_gives_the_uncompiled_gradients(training):
    model, pool = training
    graphs, padded = [], pool.with_fixed_shapes(BATCH)
    torch.compiler.reset()
    loss = torch.compile(
        model.loss, fullgraph=True, dynamic=False, backend=lambda g, _: graphs.append(g) or g
    )
    largest = [pool.extent[:, column].argsort()[-BATCH:].tolist() for column in (1, 3, 4)]
    for indices in [*largest, [0], torch.randperm(len(pool))[:BATCH].tolist()]:
        found = loss_and_gradients(model, loss, padded.collate(indices))
        expected = loss_and_gradients(model, model.loss, pool.collate(indices))
        assert_close(found, expected, rtol=1e-3, atol=1e-5)
    assert len(graphs) == 1


@pytest.mark.parametrize("cls", [SGC, SGCPlus])
def test_the_step_has_no_operation_that_a_gpu_cannot_capture_or_repeat(cls):
    model = cls()
    examples = model.examples([simulate(0, 8)]).to("meta").collate(range(BATCH))
    model = model.to("meta")
    step = make_fx(lambda batch: loss_and_gradients(model, model.loss, batch))(examples)
    assert get_first_incompatible_cudagraph_node(step) is None
    operations = " ".join(str(node.target) for node in step.graph.nodes)
    assert "embedding_bag" in operations
    for atomic in ("index_add", "index_put", "scatter", "sparse", "bag_backward", "cumsum"):
        assert atomic not in operations


def test_sums_along_edges_equal_dense_products():
    torch.manual_seed(0)
    source, target = torch.randint(9, (2, 30))  # with repeats, and a node without any edge
    ends = Incidence.of(source, 10), Incidence.of(target, 10)
    values, weight = (torch.randn(s, dtype=torch.double, requires_grad=True) for s in [(10, 3), 30])
    matrix = torch.zeros(10, 10).double().index_put((target, source), weight, accumulate=True)
    assert_close(sparse_product(values, weight, *ends), matrix @ values)
    assert torch.autograd.gradcheck(lambda v, w: sparse_product(v, w, *ends), (values, weight))
    assert torch.autograd.gradcheck(lambda v: at_edges(v, ends[0]), (values,))


@pytest.mark.cuda
def test_on_a_gpu_a_step_never_waits_and_repeats_its_bits(training):
    model, pool = training
    model, pool = model.cuda(), pool.to("cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        steps = [loss_and_gradients(model, model.loss, pool.collate(range(BATCH))) for _ in "ab"]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    repeatable = not hasattr(model.network.layers[0], "attention")  # that needs deterministic mode
    assert_close(*steps, rtol=0, atol=0 if repeatable else 1e-5)
