"""A run names the features that its method read, and no others."""

from dataclasses import replace

import pytest
import torch

from sgccca import Method, to_batch
from sgccca.methods import method_class
from tests.methods.every import CONFIGS, run, scenes_for_all

UNREAD = [
    ("raylink", {"trust": 0.0}),
    ("raylink", {"appearance": False}),
    ("self_mva", {"appearance_weight": 0.0}),
    ("sgc", {"embedding_size": None}),
]


@pytest.mark.parametrize(("name", "settings"), [*((n, {}) for n in sorted(CONFIGS)), *UNREAD])
def test_features_are_named_if_they_change_the_scores(name, settings):
    recording, cls = scenes_for_all(), method_class(name)
    torch.manual_seed(0)
    method = cls(**cls.settings_for(recording) | settings).eval()
    shuffled = replace(recording, embedding=recording.embedding.flip(0))
    one, other = (run(method, to_batch(r)).affinity for r in (recording, shuffled))
    assert (recording.encoder in method.features(recording)) == (not torch.equal(one, other))


def test_a_method_that_reads_crops_does_not_name_the_stored_features():
    method = Method()
    method.needs = frozenset({"crops"})
    assert method.features(scenes_for_all()) == "pictures"
