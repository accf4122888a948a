"""Random scenes, and ways to compare groupings, for the tests of any method."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import normalize

from sgccca import Camera, Recording, Rig
from sgccca.core.scenes import to_batch


def random_recording(seed, frames=12, cameras=4, people=5, features=8):
    """Noisy sightings on a floor whose pixels are centimetres. Some frames have one camera."""
    rng = np.random.default_rng(seed)
    looks = rng.normal(size=(people, features))
    rows, identity, embedding = [], [], []
    for frame in range(frames):
        places = rng.uniform(200, 800, (people, 2))
        seen = (rng.random((cameras, people)) < 0.75) & (rng.random((cameras, 1)) < 0.8)
        for camera, person in np.argwhere(seen):
            x, y = places[person] + rng.normal(0, 30, 2)
            rows.append((frame, camera, x - 25, y - 170, 50, 170))
            identity.append(person if rng.random() > 0.05 else -1)
            embedding.append(looks[person] + rng.normal(0, 0.6, features))
    rig = Rig.from_cameras([Camera(f"c{k}", (1000, 1000), np.eye(3)) for k in range(cameras)], 100)
    table = pd.DataFrame(rows, columns=["frame", "camera", "x", "y", "w", "h"])
    return Recording(rig, table, torch.tensor(identity), torch.tensor(np.array(embedding)).float())


def double_batch(recording):
    """In float64, where two orders of summing agree closely enough to compare decisions."""
    batch = to_batch(recording)
    embedding = None if batch.embedding is None else normalize(batch.embedding.double())
    return replace(batch, ground=batch.ground.double(), embedding=embedding)


def single_scenes(batch):
    return [batch.take_scenes(torch.tensor([scene])) for scene in range(batch.num_scenes)]


def groups(cluster, names=None):
    """A clustering as a set of sets of `names`, which default to the boxes' indices."""
    members = defaultdict(set)
    for index, label in enumerate(cluster.tolist()):
        members[label].add(index if names is None else int(names[index]))
    return {frozenset(group) for group in members.values()}
