import pickle
from pathlib import Path

import pytest
import torch

from sgccca import InputError, load_method
from sgccca.methods.checkpoint import Header, write_checkpoint
from sgccca.methods.sgc import SGC


class Trap:
    """Unpickling it would create a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def saved(path, model, **header):
    checkpoint = {"state_dict": {f"method.{k}": v for k, v in model.state_dict().items()}}
    Header("sgc", {"width": 5}, {}, {}).stamp(checkpoint)
    checkpoint["sgccca"] |= header
    write_checkpoint(path, checkpoint)
    return path


def test_a_model_is_rebuilt_from_its_file_alone(tmp_path):
    model = SGC(width=5)
    loaded = load_method(saved(tmp_path / "a.ckpt", model), levels=1)
    assert (loaded.levels, loaded.training) == (1, False)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"format": 2}, "has format 2.*upgrade"),
        ({"method": "os.system"}, 'method "os.system" is unknown'),
        ({"settings": {"_target_": "os.system"}}, 'no setting "_target_"'),
        ({"settings": {"width": 6}}, "weights do not fit"),
        ({"settings": {"dropout": "much"}}, "dropout is 'much'; give a number"),
        ({"settings": {"dropout": 2}}, "cannot be built"),
        ({"settings": None}, "lacks a part"),
    ],
)
def test_a_header_that_does_not_fit(tmp_path, header, message):
    with pytest.raises(InputError, match=rf"a\.ckpt: .*{message}"):
        load_method(saved(tmp_path / "a.ckpt", SGC(width=5), **header))


def test_weights_that_diverged(tmp_path):
    model = SGC(width=5)
    torch.nn.init.constant_(model.network.source.bias, torch.nan)
    with pytest.raises(InputError, match=r"a\.ckpt: holds weights that are NaN"):
        load_method(saved(tmp_path / "a.ckpt", model))


def test_foreign_files_are_refused_and_never_unpickled(tmp_path):
    whole = saved(tmp_path / "whole.ckpt", SGC(width=5)).read_bytes()
    folder = tmp_path / "foreign"
    folder.mkdir()
    (folder / "truncated").write_bytes(whole[: len(whole) // 2])
    (folder / "empty").touch()
    (folder / "pickle").write_bytes(pickle.dumps(Trap(tmp_path / "sprung")))
    torch.save({"state_dict": Trap(tmp_path / "sprung")}, folder / "object")
    torch.save({"state_dict": {}}, folder / "another project")
    torch.save(torch.zeros(3), folder / "tensor")
    for path in folder.iterdir():
        with pytest.raises(InputError, match=f"{path.name}: is (damaged|not an sgccca).*; give a"):
            load_method(path)
    assert not (tmp_path / "sprung").exists()
