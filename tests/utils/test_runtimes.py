"""ONNX Runtime's devices and input ranges. Its GPU build is a stand-in that records its calls."""

import onnxruntime
import pytest
import torch
from torch.nn.functional import normalize

from sgccca.detect.loading import load_detector
from sgccca.detect.options import DetectOptions
from sgccca.errors import InputError, InputWarning
from sgccca.reid import load_encoder
from sgccca.reid.onnx_model import device_for
from tests.detect.made import save_yolo
from tests.reid.made import save_onnx

CUDA = "CUDAExecutionProvider"


@pytest.fixture(params=["detector", "encoder"])
def load(request, tmp_path):
    if request.param == "encoder":
        return lambda device: device_for(load_encoder(save_onnx(tmp_path / "m.onnx")), device)
    spec = save_yolo(tmp_path / "m.onnx", torch.zeros(1, 84, 100).numpy())
    return lambda device: load_detector(DetectOptions(spec, device=device))


@pytest.fixture
def gpus_used(monkeypatch):
    """A runtime whose GPUs 0 and 1 work, and which falls back to the CPU for any other."""
    used = []

    class Session(onnxruntime.InferenceSession):
        def __init__(self, path, options, providers):
            asked = [provider[1]["device_id"] for provider in providers if provider[0] == CUDA]
            self.gpus = [number for number in asked if number < 2]
            used.extend(self.gpus)
            super().__init__(path, options, providers[-1:])

        def get_providers(self):
            return [CUDA] * len(self.gpus) + super().get_providers()

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(
        onnxruntime, "get_available_providers", lambda: [CUDA, "CPUExecutionProvider"]
    )
    return used


@pytest.mark.parametrize(("device", "gpus"), [("cpu", []), ("cuda:1", [1]), (None, [0])])
def test_the_device_holds_whatever_torch_has(load, gpus_used, device, gpus):
    load(device)
    assert gpus_used == gpus


def test_a_gpu_that_does_not_start_is_refused(load, gpus_used):
    with pytest.raises(InputError, match="cannot start CUDA"):
        load("cuda:2")


@pytest.mark.skipif(CUDA in onnxruntime.get_available_providers(), reason="this build has CUDA")
def test_a_runtime_without_cuda_is_named(load, monkeypatch):
    with pytest.raises(InputError, match="pip install onnxruntime-gpu"):
        load("cuda")
    monkeypatch.setattr("sgccca.utils.runtimes.listed_gpu", lambda: "Tesla T4, 580.65.06, 7.5")
    with pytest.warns(InputWarning, match="this run uses the CPU"):
        load(None)


@pytest.mark.parametrize(
    ("options", "scale"),
    [
        ({"name": "batched_inputs.1"}, 1),
        ({"mean": [123.675, 116.28, 103.53]}, 1),
        ({"mean": (torch.tensor([0.485, 0.456, 0.406]) * 255).tolist()}, 1),
        ({"mean": [0.485, 0.456, 0.406]}, 255),
    ],
)
def test_an_encoder_that_normalises_inside_gets_plain_pixels(tmp_path, options, scale):
    crops = torch.randint(256, (2, 3, 8, 4), generator=torch.manual_seed(0), dtype=torch.uint8)
    centred = crops / scale - torch.tensor(options.get("mean", [0])).view(-1, 1, 1)
    features = load_encoder(save_onnx(tmp_path / "m.onnx", **options))(crops)
    torch.testing.assert_close(features, normalize(centred.flatten(1)))


def test_an_encoder_that_scales_its_input_in_an_unknown_way_needs_its_range(tmp_path):
    spec = save_onnx(tmp_path / "m.onnx", mean=[127.5] * 3)
    with pytest.raises(InputError, match="does not say from which range"):
        load_encoder(spec)
    assert load_encoder(spec, normalisation="0-255").name == "onnx:m.onnx (0-255)"
