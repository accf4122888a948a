import re
import sys

import numpy as np
import pytest
import torch
import transformers
from onnx import TensorProto
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.functional import normalize

from sgccca.errors import InputError, InputWarning
from sgccca.reid import load_encoder
from tests.reid.made import save_onnx

MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


def crops(encoder, count=5):
    generator = torch.Generator().manual_seed(0)
    return torch.randint(256, (count, 3, *encoder.size), generator=generator, dtype=torch.uint8)


def imagenet(crops):
    return (crops / 255 - MEAN) / STD


@pytest.mark.parametrize(
    ("shape", "kind", "size"),
    [
        (("n", 3, 8, 4), TensorProto.FLOAT, (8, 4)),
        ((1, 3, 8, 4), TensorProto.FLOAT, (8, 4)),
        ((3, 3, 8, 4), TensorProto.FLOAT16, (8, 4)),
        ((16, 8, 4, 3), TensorProto.FLOAT, (8, 4)),
        ((None, 3, "h", "w"), TensorProto.FLOAT, (256, 128)),
    ],
)
def test_onnx_with_any_batch_size_and_layout(tmp_path, shape, kind, size):
    encoder = load_encoder(save_onnx(tmp_path / "m.onnx", shape, kind))
    assert (encoder.size, encoder.name) == (size, "onnx:m.onnx")
    pixels = imagenet(crops(encoder))
    expected = normalize((pixels.permute(0, 2, 3, 1) if shape[3] == 3 else pixels).flatten(1))
    torch.testing.assert_close(encoder(crops(encoder)), expected, atol=1e-3, rtol=0)


def test_size_and_normalisation_can_be_replaced(tmp_path):
    encoder = load_encoder(save_onnx(tmp_path / "m.onnx", ("n", 3, "h", "w")), (6, 2), "0-255")
    seen = []
    encoder.network.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    encoder(crops(encoder))
    assert encoder.name == "onnx:m.onnx (6×2, 0-255)"
    torch.testing.assert_close(seen[0], crops(encoder).float())


def test_bad_specs_and_onnx_files(tmp_path):
    (tmp_path / "text.onnx").write_text("not a model")
    for spec, message in {
        "model.onnx": "is not KIND:SOURCE",
        "onx:model.onnx": 'did you mean "onnx"',
        f"onnx:{tmp_path}/gone.onnx": "cannot be read",
        f"onnx:{tmp_path}/text.onnx": "cannot be loaded as an ONNX model",
        save_onnx(tmp_path / "flat.onnx", ("n", 10)): "the model takes tensor",
        save_onnx(tmp_path / "grey.onnx", ("n", 1, 8, 4)): "the model takes tensor",
    }.items():
        with pytest.raises(InputError, match=message):
            load_encoder(spec)


@pytest.mark.parametrize(("module", "extra"), [("onnxruntime", "onnx"), ("transformers", "hf")])
def test_a_missing_extra_is_named(tmp_path, monkeypatch, module, extra):
    save_onnx(tmp_path / "m.onnx")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"pip install {module}"):
        load_encoder(f"{extra}:{tmp_path / 'm.onnx'}")


@pytest.fixture(scope="module")
def reference():
    """The paper's model from the ResNet of transformers, and its weights in the paper's layout."""
    torch.manual_seed(0)
    trunk = transformers.ResNetModel(transformers.ResNetConfig()).eval()
    last = trunk.encoder.stages[3].layers[0]
    last.shortcut.convolution.stride = last.layer[1].convolution.stride = (1, 1)
    top = nn.Sequential(
        *(nn.Linear(2048, 1024), nn.BatchNorm1d(1024), nn.ReLU()),
        *(nn.Linear(1024, 256), nn.BatchNorm1d(256), nn.ReLU()),
    ).eval()
    weights = {f"fc.{key}": value for key, value in top.state_dict().items()}
    for key, value in trunk.state_dict().items():
        key = re.sub(r"encoder.stages.(\d).layers", lambda m: f"layer{int(m[1]) + 1}", key)
        for theirs, ours, place in (("convolution", "conv", 0), ("normalization", "bn", 1)):
            key = key.replace(f"embedder.embedder.{theirs}", f"{ours}1")
            key = key.replace(f"shortcut.{theirs}", f"downsample.{place}")
            for step in range(3):
                key = key.replace(f"layer.{step}.{theirs}", f"{ours}{step + 1}")
        weights[key] = value
    return lambda pixels: top(trunk(pixels).pooler_output.flatten(1)), weights


@pytest.mark.parametrize("wrapped", [False, True])
def test_resnet50_fc256_equals_an_independent_resnet(tmp_path, reference, wrapped):
    network, content = reference
    if wrapped:
        weights = content | {"classifier.weight": torch.zeros(7, 256)}
        weights = {f"module.{k}": v for k, v in weights.items() if "num_batches" not in k}
        optimizer = torch.optim.Adam([nn.Parameter(torch.zeros(1))])
        content = {
            "state_dict": weights,
            "epoch": 232,
            "rank1": np.float32(0.9),
            "optimizer": optimizer.state_dict(),
            "scheduler": torch.optim.lr_scheduler.MultiStepLR(optimizer, [9]).state_dict(),
        }
    torch.save(content, tmp_path / "m.tar-232", _use_new_zipfile_serialization=not wrapped)
    encoder = load_encoder(f"resnet50_fc256:{tmp_path / 'm.tar-232'}")
    assert encoder.size == (128, 64)
    with torch.no_grad():
        expected = normalize(network(imagenet(crops(encoder, 2))))
        torch.testing.assert_close(encoder(crops(encoder, 2)), expected)


class Runs:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_resnet50_fc256_loads_strictly_and_runs_nothing(tmp_path, reference):
    weights = {key: torch.zeros(()).expand(value.shape) for key, value in reference[1].items()}
    for content, message in [
        ({k: v for k, v in weights.items() if k != "fc.3.bias"}, "1 missing, as fc.3.bias"),
        (weights | {"neck.weight": torch.zeros(1)}, "1 unknown, as neck.weight"),
        (weights | {"fc.3.bias": torch.zeros(512)}, "1 of another shape"),
        ([1, 2], "holds no state_dict"),
        ({"state_dict": Runs(tmp_path / "ran")}, "more than plain weights"),
    ]:
        torch.save(content, tmp_path / "m.pt")
        with pytest.raises(InputError, match=message):
            load_encoder(f"resnet50_fc256:{tmp_path / 'm.pt'}")
    assert not (tmp_path / "ran").exists()
    with pytest.raises(InputError, match="cannot be read"):
        load_encoder(f"resnet50_fc256:{tmp_path / 'gone.pt'}")


SMALL = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
}


def save_hub_model(folder, model):
    model.eval().save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(
        '{"image_mean": 0.5, "image_std": [0.5, 0.5, 0.5]}'
    )
    return f"hf:{folder}"


def test_a_hub_classifier_gives_its_trunk_with_its_own_normalisation(tmp_path):
    model = transformers.ViTForImageClassification(transformers.ViTConfig(**SMALL, patch_size=14))
    encoder = load_encoder(save_hub_model(tmp_path / "vit", model))
    assert (encoder.size, encoder.name) == ((126, 70), "hf:vit")
    tokens = model.vit(crops(encoder) / 127.5 - 1, interpolate_pos_encoding=True).last_hidden_state
    torch.testing.assert_close(encoder(crops(encoder)), normalize(tokens[:, 0]))


def test_a_convolutional_and_a_two_tower_hub_model(tmp_path):
    resnet = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1])
    clip = transformers.CLIPConfig(text_config=SMALL, vision_config=SMALL)
    models = transformers.ResNetForImageClassification(resnet), transformers.CLIPModel(clip)
    for model in models:
        encoder = load_encoder(save_hub_model(tmp_path / type(model).__name__, model))
        assert encoder(crops(encoder)).shape == (5, 16)


def test_a_masked_autoencoder_sees_every_patch_and_repeats_itself(tmp_path):
    model = transformers.ViTMAEModel(transformers.ViTMAEConfig(**SMALL, mask_ratio=0.75))
    encoder = load_encoder(save_hub_model(tmp_path / "mae", model))
    first = encoder(crops(encoder))
    assert torch.equal(first, encoder(crops(encoder)))
    model.config.mask_ratio = 0.0
    tokens = model(crops(encoder) / 127.5 - 1, interpolate_pos_encoding=True).last_hidden_state
    torch.testing.assert_close(first, normalize(tokens[:, 0]))


@pytest.mark.parametrize("family", ["Swin", "Swinv2"])
def test_a_model_with_windows_gets_the_size_that_it_was_trained_on(tmp_path, family):
    settings = {"embed_dim": 4, "depths": [2] * 4, "num_heads": [1] * 4}
    config = getattr(transformers, f"{family}Config")(**settings)
    model = getattr(transformers, f"{family}Model")(config)
    encoder = load_encoder(save_hub_model(tmp_path / "swin", model))
    assert encoder.size == (224, 224)
    expected = normalize(model(crops(encoder, 2) / 127.5 - 1).pooler_output)
    torch.testing.assert_close(encoder(crops(encoder, 2)), expected)


def test_a_wrong_hub_model_is_an_error_and_never_random_features(tmp_path):
    spec = save_hub_model(tmp_path / "vit", transformers.ViTModel(transformers.ViTConfig(**SMALL)))
    (tmp_path / "vit" / "preprocessor_config.json").unlink()
    with pytest.warns(InputWarning, match="using that of ImageNet"):
        load_encoder(spec)

    file = tmp_path / "vit" / "model.safetensors"
    weights = {key: value.clone() for key, value in load_file(file).items()}
    del weights["layernorm.weight"]
    save_file(weights, file, {"format": "pt"})
    with pytest.raises(InputError, match=r"lacks 1 of its weights, as layernorm\.weight"):
        load_encoder(spec)
    file.write_bytes(file.read_bytes()[:999])
    with pytest.raises(InputError, match="cannot be loaded"):
        load_encoder(spec)
    text = transformers.BertModel(transformers.BertConfig(**SMALL, vocab_size=9))
    with pytest.raises(InputError, match="does not take pictures"):
        load_encoder(save_hub_model(tmp_path / "bert", text))
