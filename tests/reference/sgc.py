"""SGC-CCA for one scene, slowly and plainly, straight from the paper's equations.

It shares nothing with the batched code but the weights.
"""

from dataclasses import dataclass

import torch
from torch.nn.functional import binary_cross_entropy, leaky_relu


@dataclass
class Node:
    box: int  # the peak's; boxes are numbered by camera, then by place in the picture
    camera: int
    peak: torch.Tensor
    mean: torch.Tensor
    position: torch.Tensor
    members: frozenset
    cameras: frozenset


def first_level(batch):
    """The nodes of a batch of one scene, whose boxes all have features and positions."""
    rows = zip(batch.camera.tolist(), batch.embedding, batch.ground, strict=True)
    return [
        Node(box, camera, feature, feature, position, frozenset({box}), frozenset({camera}))
        for box, (camera, feature, position) in enumerate(rows)
    ]


def affinity_edges(nodes):
    """{(pick, picker): cosine}, by Eq. 2."""
    positions = torch.stack([node.position for node in nodes])
    largest = float((positions[:, None] - positions).norm(dim=2).max()) or 1.0

    def distance(a, b):
        return (1 - float(a.peak @ b.peak)) * float((a.position - b.position).norm()) / largest

    edges = {}
    for i, picker in enumerate(nodes):
        for camera in sorted({node.camera for node in nodes} - {picker.camera}):
            seen = [j for j, node in enumerate(nodes) if node.camera == camera]
            j = min((distance(picker, nodes[j]), j) for j in seen)[1]
            if not picker.cameras & nodes[j].cameras:
                edges[j, i] = float(nodes[min(i, j)].peak @ nodes[max(i, j)].peak)
    return edges


def link_probabilities(network, nodes, edges):
    """{edge: probability}, by Eq. 3 and 4."""
    hidden = [torch.cat([node.peak, node.mean]) for node in nodes]
    for layer in network.layers:
        hidden = [_encode(layer, hidden, edges, i) for i in range(len(nodes))]
    probabilities = {}
    for j, i in edges:
        ends = [network.source(hidden[j]), nodes[j].position]
        ends += [network.target(hidden[i]), nodes[i].position]
        probabilities[j, i] = network.classifier(torch.cat(ends)[None]).sigmoid().squeeze()
    return probabilities


def _encode(layer, hidden, edges, i):
    picks = [j for j, picker in edges if picker == i]
    if picks and hasattr(layer, "attention"):
        as_source, as_target = layer.attention.weight
        scores = torch.stack([as_source @ hidden[j] + as_target @ hidden[i] for j in picks])
        weights = leaky_relu(scores, 0.2).softmax(0)
    else:
        total = sum(edges[j, i] for j in picks)
        weights = [edges[j, i] / (total if total > 0 else 1) for j in picks]
    gathered = sum((w * hidden[j] for w, j in zip(weights, picks, strict=True)), 0 * hidden[i])
    return layer.linear(torch.cat([hidden[i], gathered])).relu()


def merge(nodes, edges, coefficient, strength, threshold):
    """The next level's nodes, by Eq. 5 to 10."""
    rank = []
    for i, node in enumerate(nodes):
        terms = [coefficient[edge] * cosine for edge, cosine in edges.items() if edge[1] == i]
        rank.append((sum(terms) / len(terms) if terms else 0.0, node.camera, node.box))

    joins = {}
    for j in range(len(nodes)):
        options = [i for pick, i in edges if pick == j and rank[j] < rank[i]]
        options = [(strength[j, i], -i) for i in options if strength[j, i] >= threshold]
        if options:
            joins[j] = -max(options)[1]

    groups = {i: [] for i in range(len(nodes)) if i not in joins}
    for j, node in enumerate(nodes):
        peak = j
        while peak in joins:
            peak = joins[peak]
        groups[peak].append(node)
    return [_merged(nodes[peak], group) for peak, group in groups.items()]


def _merged(peak, group):
    mean = torch.stack([node.mean for node in group]).mean(0)
    return Node(
        peak.box,
        peak.camera,
        peak.peak,
        mean / mean.norm(),
        torch.stack([node.position for node in group]).mean(0),
        frozenset().union(*(node.members for node in group)),
        frozenset().union(*(node.cameras for node in group)),
    )


def clusters(model, nodes, edges):
    """The scene's clusters, as a set of sets of boxes."""
    cameras = [node.camera for node in nodes]
    fullest = max(map(cameras.count, cameras))
    for level in range(model.levels):
        links = {e: float(p) for e, p in link_probabilities(model.network, nodes, edges).items()}
        coefficient = {edge: p - (1 - p) for edge, p in links.items()}
        merged = merge(nodes, edges, coefficient, links, model.threshold)
        undone = model.undo_overmerge and level > 0 and len(merged) <= fullest
        if len(merged) == len(nodes) or undone:
            break
        nodes, edges = merged, affinity_edges(merged)
    return {node.members for node in nodes}


def ground_truth_graphs(model, nodes, identity):
    """(nodes, edges, {edge: truth}) of each level that has edges, by Eq. 11 to 13."""
    graphs = []
    for _ in range(model.levels):
        edges = affinity_edges(nodes)
        person = [identity[node.box] for node in nodes]
        truth = {(j, i): person[j] == person[i] != -1 for j, i in edges}
        if edges:
            graphs.append((nodes, edges, truth))
        coefficient = {edge: 1 if same else -1 for edge, same in truth.items()}
        merged = merge(nodes, edges, coefficient, edges, model.threshold)
        if len(merged) == len(nodes):
            break
        nodes = merged
    return graphs


def loss(model, graphs):
    """Eq. 14 and 15."""
    predicted, expected = [], []
    for nodes, edges, truth in graphs:
        predicted += link_probabilities(model.network, nodes, edges).values()
        expected += truth.values()
    predicted = torch.stack(predicted)
    return binary_cross_entropy(predicted, torch.tensor(expected, dtype=predicted.dtype))
