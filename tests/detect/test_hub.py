"""The default detector and its peers: what transformers gives, and which one runs."""

import hashlib
import json

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from scipy.spatial.distance import cdist

from benchmarks.detectors import config_of
from benchmarks.footage import drifting_video
from sgccca import InputError, InputWarning, detect_people
from sgccca.detect.loading import DETR, DFINE, load_detector
from sgccca.detect.options import DetectOptions
from sgccca.io.own_rig import read_rig_config
from sgccca.utils.files import cache_folder, file_digest
from sgccca.utils.runtimes import HubError
from sgccca.video.picture import Picture
from tests.detect.made import Reading
from tests.video.made import numbered_video

SIZE = {"height": 128, "width": 160}


def noise(width, height):
    pixels = np.random.default_rng(0).integers(0, 256, (2, height, width, 3), np.uint8)
    return list(map(Image.fromarray, pixels))


def saved(name, folder):
    """With weights under which every layer and every batch norm has a say."""
    torch.manual_seed(0)
    config = config_of(name)
    config.id2label, config.num_queries = {0: "person", 1: "pedestrian"}, 40
    model = transformers.AutoModelForObjectDetection.from_config(config).eval()
    for key, value in model.state_dict().items():
        if value.dim() in (2, 4):
            value.normal_(0, 0.8 * value[0].numel() ** -0.5)
        elif key.endswith(("running_var", "norm.weight", "normalization.weight")):
            value.uniform_(0.7, 1.3)
        elif key.endswith(("running_mean", "bias")):
            value.normal_(0, 0.1)
    model.save_pretrained(folder)
    transformers.RTDetrImageProcessorPil(size=SIZE).save_pretrained(folder)
    return model


@pytest.fixture(scope="module")
def dfine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dfine")
    return saved("D-FINE-S", folder), folder


def theirs(model, images):
    processor = transformers.RTDetrImageProcessorPil(size=SIZE)
    with torch.no_grad():
        output = model(**processor(images, return_tensors="pt"))
    found = processor.post_process_object_detection(output, 0.05, [(1080, 1920)] * len(images))
    return [torch.column_stack([f["boxes"], 1e3 * f["scores"]]) for f in found]


def ours(folder, images, device):
    detector = load_detector(DetectOptions(f"hf:{folder}", device=device))
    found = detector.find(detector.prepare(list(map(Picture, images))), (1920, 1080))
    return [boxes * (1, 1, 1, 1, 1e3) for boxes in found]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("name", ["D-FINE-S", "RT-DETRv2-S"])
def test_boxes_and_scores_are_those_of_transformers(name, device, dfine, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)  # random weights amplify it
    model, folder = dfine if name == "D-FINE-S" else (saved(name, tmp_path), tmp_path)
    images = noise(160, 128)
    for found, expected in zip(ours(folder, images, device), theirs(model, images), strict=True):
        assert len(found) == len(expected) > 3
        assert cdist(found, expected, "chebyshev").min(0).max() < 0.5  # pixels, and thousandths


@pytest.mark.parametrize("size", [(1920, 1080), (100, 141)])
@pytest.mark.parametrize(
    ("kind", "settings", "is_plain"),
    [
        ("RTDetr", {}, True),
        ("Detr", {"size": {"shortest_edge": 400, "longest_edge": 666}}, True),
        ("RTDetr", {"resample": 3, "size": SIZE}, False),
    ],
)
def test_the_network_gets_the_pixels_of_transformers(dfine, kind, settings, is_plain, size):
    processor = getattr(transformers, f"{kind}ImageProcessorPil")(**settings)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            transformers.AutoImageProcessor, "from_pretrained", lambda *_, **__: processor
        )
        patch.setattr("sgccca.detect.hub._load_network", lambda *_, **__: Listener())
        detector = load_detector(DetectOptions(f"hf:{dfine[1]}", device="cpu"))
    prepared = detector.prepare(list(map(Picture, images := noise(*size))))
    assert (prepared["pixel_values"].dtype == torch.uint8) == is_plain
    with pytest.raises(Heard) as heard:
        detector.find(prepared, size)
    level = 1 / 255 / (min(processor.image_std) if processor.do_normalize else 1)
    expected = dict(processor(images, return_tensors="pt"))
    torch.testing.assert_close(heard.value.args[0], expected, atol=2.1 * level, rtol=0)
    assert (heard.value.args[0]["pixel_values"] - expected["pixel_values"]).abs().mean() < level / 5


class Heard(Exception):
    pass


class Listener(torch.nn.Module):
    config = transformers.DetrConfig(
        backbone_config=transformers.ResNetConfig(), id2label={0: "person"}
    )

    def forward(self, **inputs):
        raise Heard(inputs)


@pytest.mark.cuda
def test_workers_on_a_gpu_give_one_processs_table(dfine, tmp_path):
    video, tables = drifting_video(tmp_path / "a.mp4", 70, (320, 256)), []
    for workers in (1, 2):
        options = {"every": 1, "device": "cuda", "workers": workers, "cache": False}
        found = detect_people(video, tmp_path / "rig", f"hf:{dfine[1]}", min_score=0.05, **options)
        assert found["boxes"] > 70
        tables.append((tmp_path / "rig" / "detections.csv").read_bytes())
    assert tables[0] == tables[1]


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The models that it gives, by name."""
    monkeypatch.chdir(tmp_path)
    models = {name: Reading() for name in (DFINE, DETR)}
    for name, model in models.items():
        model.name, model.digest = name, hashlib.sha256(name.encode()).hexdigest()

    def load(model, *settings):
        if f"hf:{model}" not in models:
            raise HubError(f'hub model "{model}" cannot be loaded (403)', "check the name")
        return models[f"hf:{model}"]

    monkeypatch.setattr("sgccca.detect.loading.HubDetector", load)
    return models


def test_footage_keeps_its_default_detector_whatever_the_hub_answers_later(hub, sgccca, tmp_path):
    video, dfine = numbered_video(tmp_path / "a.mp4", 100, rate=5), hub.pop(DFINE)
    hub[DETR].dies_after = 80
    with pytest.warns(InputWarning, match="dfine-small-coco.*403.*detr-resnet-50 finds the people"):
        assert sgccca("detect", video, "-o", "rig")[0] == 130
    hub[DFINE], hub[DETR].dies_after = dfine, 999
    _, said, errors = sgccca("detect", video, "-o", "other", "--json")
    assert (json.loads(said)["cameras"]["a"]["cached"], dfine.seen) == (64, [])
    assert (read_rig_config("other").detector, f"--detector {DFINE}" in errors) == (DETR, True)

    detect_people(new := numbered_video(tmp_path / "b.mp4", 3), "new")
    assert read_rig_config("new").detector == DFINE
    del hub[DFINE]
    with pytest.raises(InputError, match="dfine-small-coco"):
        detect_people(new, "new")


def test_boxes_that_version_0_2_cached_are_used(hub, tmp_path):
    video = numbered_video(tmp_path / "a.mp4", 20)
    key = hashlib.sha256(file_digest(video) + np.arange(20).tobytes()).hexdigest()[:32]
    (folder := cache_folder() / "detections" / f"1-{hub[DETR].digest[:24]}").mkdir(parents=True)
    np.savez(folder / f"{key}.npz", boxes=np.array([[7, 1, 2, 11, 22, 0.5]]))
    assert (detect_people(video, "rig", DETR, every=1)["boxes"], hub[DETR].seen) == (1, [])
