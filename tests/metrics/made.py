"""Random labelled scenes, and the pair metrics written plainly, one matrix at a time."""

from itertools import combinations

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from sgccca.metrics.scores import PairScores
from sgccca.metrics.truth import Truth


def scenes(seed, frames=12, cameras=4, people=5, listed=1.0, decimals=None, signal=0.3):
    """With missed boxes, false ones and empty views; few `decimals` make ties."""
    random = np.random.default_rng(seed)
    boxes = [
        (frame, camera, identity)
        for frame in range(frames)
        for camera in range(cameras)
        if camera == 0 or random.random() < 0.85
        for identity in random.permutation([*range(people), -1, -1])
        if random.random() < 0.6 or (camera == 0 and identity == 0)
    ]
    scene, camera, identity = torch.tensor(boxes).T
    truth = Truth(torch.arange(frames), torch.full((frames,), cameras), scene, camera, identity)
    pairs = truth.pairs_within(scene)
    pairs = pairs[:, random.random(pairs.shape[1]) < listed]
    same = (identity[pairs[0]] == identity[pairs[1]]) & (identity[pairs[0]] >= 0)
    score = torch.from_numpy(random.random(len(same))) * (1 - signal) + signal * same
    return PairScores(truth, pairs, score if decimals is None else score.round(decimals=decimals))


def matrices_of(scores):
    """Per matrix: its rows' boxes, its columns' boxes, the scores, what is listed, what is true."""
    truth, boxes = scores.truth, len(scores.truth)
    dense, listed = np.zeros((boxes, boxes)), np.zeros((boxes, boxes), bool)
    dense[tuple(scores.pairs.numpy())], listed[tuple(scores.pairs.numpy())] = scores.score, True
    scene, camera, identity = truth.scene.numpy(), truth.camera.numpy(), truth.identity.numpy()
    same = (identity[:, None] == identity) & (identity != -1)
    for frame in range(truth.num_scenes):
        views = [np.flatnonzero((scene == frame) & (camera == c)) for c in np.unique(camera)]
        for rows, columns in combinations(filter(len, views), 2):
            block = np.ix_(rows, columns)
            yield rows, columns, dense[block], listed[block], same[block]


def plain_matches(scores, threshold):
    return {
        (rows[i], columns[j])
        for rows, columns, matrix, listed, _ in matrices_of(scores)
        for i, j in zip(*linear_sum_assignment(matrix, maximize=True), strict=True)
        if listed[i, j] and matrix[i, j] >= threshold
    }


def plain_assignment(scores, threshold):
    matches, counts = plain_matches(scores, threshold), []
    for rows, columns, _, _, same in matrices_of(scores):
        chosen = np.array([[(row, column) in matches for column in columns] for row in rows])
        alone = sum((~same.any(axis) & ~chosen.any(axis)).sum() for axis in (0, 1))
        people = len(rows) + len(columns) - same.sum()
        counts.append([(chosen & same).sum(), chosen.sum(), same.sum(), alone, people])
    correct, predicted, shared, alone, people = np.array(counts).T
    return {
        "precision": correct.sum() / predicted.sum() if predicted.any() else None,
        "recall": correct.sum() / shared.sum(),
        "acc": (correct + alone).sum() / people.sum(),
        **{f"ipaa{x}": np.mean((correct + alone) / people >= x / 100) for x in (80, 90, 100)},
    }
