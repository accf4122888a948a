import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import normalize

from sgccca.errors import InputError, InputWarning
from sgccca.reid import Encoder, embed
from sgccca.reid.features import FeatureJob
from sgccca.utils.files import cache_folder
from sgccca.video import load_crops
from tests.reid.made import Counting
from tests.video.made import numbered_video, recording_of, save_images

BOXES = [(0, 0, 96, 64), (10, 5, 50, 40)]
FRAMES = range(0, 192, 8)  # three parts of 16 boxes


@pytest.fixture
def recording(tmp_path):
    video = numbered_video(tmp_path / "v.mp4", 192, preset="ultrafast")
    return recording_of(video, FRAMES, BOXES)


def run(recording, network=None, size=(16, 26), **options):
    """The features, and how many crops had to be encoded for them."""
    network = network or Counting()
    return embed(recording, Encoder(network, size), **options).embedding, network.seen


def parts():
    return sorted(cache_folder().rglob("*.npz"))


def test_a_module_gets_imagenet_crops_and_is_left_as_it_was(recording):
    network = Counting()
    shuffled = recording.take(np.random.default_rng(0).permutation(len(recording))[:9])
    embedded = embed(shuffled, network, batch_size=2)
    assert embedded.encoder == "Counting"
    assert all(module.training for module in network.modules())

    pixels = load_crops(shuffled, range(9), (256, 128)).permute(0, 2, 3, 1) / 255
    pixels = (pixels - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    expected = normalize(network.eval()(pixels.permute(0, 3, 1, 2)))
    torch.testing.assert_close(embedded.embedding, expected)


def test_the_file_holds_the_same_features_in_row_order(recording, tmp_path):
    backwards = recording.take(np.arange(len(recording))[::-1])
    FeatureJob(backwards, Encoder(Counting(), (16, 26)), cache=False).write(tmp_path / "out.npy")
    assert not parts()
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), run(recording)[0].flip(0))


def test_the_cache_serves_any_row_order_a_range_of_frames_and_a_moved_video(recording, tmp_path):
    features, encoded = run(recording)
    assert encoded == 48
    order = np.random.default_rng(0).permutation(48)
    again, encoded = run(recording.take(order))
    assert encoded == 0
    assert torch.equal(again, features[order])
    assert run(recording.at_frames(range(64, 192)))[1] == 0
    moved = Path(shutil.copy(tmp_path / "v.mp4", tmp_path / "moved.mp4"))
    assert run(recording_of(moved, FRAMES, BOXES))[1] == 0


def test_whatever_changes_the_features_changes_the_key(recording, tmp_path):
    run(recording)
    assert run(recording, Counting(seed=1))[1] == 48
    assert run(recording, size=(16, 28))[1] == 48
    assert run(recording_of(tmp_path / "v.mp4", FRAMES, BOXES, first=1))[1] == 48

    network = Counting()
    embed(recording, Encoder(network, (16, 26), mean=(0.485, 0.456, 0.407)))
    assert network.seen == 48

    table = recording.table.copy()
    table.loc[0, "w"] -= 9
    assert run(replace(recording, table=table))[1] == 16

    recoded = Counting()  # the same weights and layers
    recoded.register_forward_pre_hook(lambda _, inputs: inputs[0].flip(1))
    assert run(recording, recoded)[1] == 48

    numbered_video(tmp_path / "v.mp4", 192, preset="ultrafast", crf="40")
    assert run(recording, Counting(seed=1))[1] == 48


def test_an_edited_image_is_encoded_again(tmp_path):
    folder = save_images(tmp_path / "a", ["0.bmp", "1.bmp"])
    recording = recording_of(folder, frames=[0, 1])
    run(recording)
    shutil.copy2(folder / "0.bmp", folder / "1.bmp")
    features, _ = run(recording)
    torch.testing.assert_close(features[0], features[1])


def test_an_interrupted_run_goes_on_where_it_stopped(recording, tmp_path):
    job = FeatureJob(recording, Encoder(Counting(dies_after=40), (16, 26)))
    with pytest.raises(KeyboardInterrupt):
        job.write(tmp_path / "out" / "features.npy")
    assert not list((tmp_path / "out").iterdir())
    features, encoded = run(recording)
    assert encoded == 16
    assert torch.equal(features, run(recording, cache=False)[0])


def test_a_damaged_part_is_made_again(recording):
    features, _ = run(recording)
    part = parts()[0]
    whole = part.read_bytes()
    flipped = whole[:400] + bytes([whole[400] ^ 1]) + whole[401:]
    for damaged in (b"", whole[:3], whole[:500], whole[:-9], flipped, bytes(len(whole))):
        part.write_bytes(damaged)
        again, encoded = run(recording)
        assert encoded == 16
        assert torch.equal(again, features)


def test_only_abandoned_drafts_are_swept(recording):
    run(recording)
    old, new = (parts()[0].with_name(f".{name}.part.npz") for name in ("old", "new"))
    old.touch()
    new.touch()
    os.utime(old, (0, 0))
    run(recording)
    assert (old.exists(), new.exists()) == (False, True)


def test_a_full_cache_warns_once_and_loses_nothing(recording, monkeypatch):
    def full(file, **arrays):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", full)
    with pytest.warns(InputWarning, match="No space left") as warnings:
        features, _ = run(recording)
    assert len(warnings) == 1
    assert not parts()
    assert torch.equal(features, run(recording, cache=False)[0])


def test_two_runs_share_a_cache(recording):
    networks = [Counting(), Counting()]
    with ThreadPoolExecutor(2) as pool:
        (first, _), (second, _) = pool.map(lambda network: run(recording, network), networks)
    assert torch.equal(first, second)
    assert len(parts()) == 3
    assert run(recording)[1] == 0


def test_a_short_video_stops_the_run_before_any_encoding(recording, tmp_path):
    network = Counting()
    with pytest.raises(InputError, match="has 192 pictures"):
        run(recording_of(tmp_path / "v.mp4", [0, 192]), network)
    assert network.seen <= 0


def test_a_wrong_size_stops_the_job_when_it_is_made(recording, tmp_path):
    with pytest.raises(InputError, match="the picture is 96×64"):
        FeatureJob(recording_of(tmp_path / "v.mp4", size=(192, 64)), Counting())


def test_a_useless_module_or_setting_is_named(recording):
    broken = Counting()
    nn.init.constant_(broken.layers[3].bias, torch.nan)
    for network, options, message in [
        (broken, {}, "not finite"),
        (nn.Flatten(0), {}, r"gives \[2496\] for 2 crops"),
        (nn.Linear(5, 5), {}, "fails on crops of 16×26"),
        (Counting(), {"batch_size": 0}, "cannot hold 0 crops"),
        (Counting(), {"device": "abacus"}, "not available"),
    ]:
        with pytest.raises(InputError, match=message):
            run(recording, network, **options)
