import numpy as np
import pytest
from hydra import compose, initialize_config_module

from sgccca import InputError
from sgccca.datamodules import SceneDataModule, Splits, in_time_order, with_recovered_rigs
from sgccca.experiment.data import load_splits
from sgccca.methods.self_mva import SelfMva
from sgccca.methods.sgc import SGC
from sgccca.simulate import simulate

FRAMES = {"B": 3001, "L": 2824, "T": 4816}
PERMUTATIONS = ["BLT", "BTL", "LBT", "LTB", "TBL", "TLB"]


def splits_of(*overrides):
    with initialize_config_module("sgccca.conf", version_base="1.3"):
        return load_splits(compose("config", list(overrides)))


@pytest.mark.parametrize(
    ("arguments", "counts"),
    [
        ("setup=S1", (6264, 760, 3001)),
        ("setup=S1 setup.split.validation=last_tenth", (6876, 764, 3001)),
        ("setup=S2", (4773, 580, 4816)),
        ("setup=S3", (6413, 780, 2824)),
        ("setup=S1 protocol=paper", (7640, 3001, 3001)),
        *((f"setup={name}", tuple(FRAMES[letter] for letter in name)) for name in PERMUTATIONS),
        ("setup=wildtrack", (288, 72, 40)),
        ("setup=wildtrack_detections", (230, 58, 40)),
        ("setup=mvor", (513, 128, 71)),
        ("setup=terrace_video", (288, 58, 231)),
        ("setup=cmc", (235, 26, 263)),
        ("setup=cmc_fairmot", (130, 27, 106)),
    ],
)
def test_each_setup_has_its_frames_and_no_overlap(real_data, arguments, counts):
    splits = splits_of(*arguments.split(), f"data.root={real_data}")
    assert tuple(splits.frame_counts().values()) == counts
    train, val, test = (
        {(recording.name, frame) for recording in part for frame in recording.frames}
        for part in (splits.train, splits.val, splits.test)
    )
    assert not train & (val | test)
    assert val == test if splits.protocol == "paper" else not val & test


@pytest.mark.parametrize("setup", ["S1", "S2"])
def test_validation_frames_are_like_the_training_ones_and_a_second_from_them(real_data, setup):
    splits = splits_of(f"setup={setup}", f"data.root={real_data}")
    for train, val in zip(splits.train, splits.val, strict=True):
        crowding = [len(part) / len(part.frames) for part in (train, val)]
        assert crowding[1] == pytest.approx(crowding[0], rel=0.15)
        assert np.abs(train.frames[:, None] - val.frames).min() > 25


def test_validation_that_can_choose_nothing_is_named():
    tiny = ["setup.recordings.rigs={train:1,val:1,test:1}", "setup.recordings.frames=2"]
    with pytest.warns(UserWarning, match="no validation frame shows one person in two cameras"):
        splits_of(*tiny, "+setup.recordings.cameras=1")


def test_stretches_follow_each_other_in_time():
    splits = in_time_order({"only": simulate(0, 20)}, 0.7, 0.1, 0.2)
    found = [part[0].frames.tolist() for part in (splits.train, splits.val, splits.test)]
    assert found == [list(range(14)), [14, 15], [16, 17, 18, 19]]
    with pytest.raises(InputError, match="3 frames are too few"):
        in_time_order({"only": simulate(0, 3)}, 0.7, 0.1, 0.2)


def test_rigs_are_recovered_from_unlabelled_frames_and_the_protocol_stays(monkeypatch):
    seen = []

    def self_calibrated(recording, seed):
        seen.append(recording)
        return recording.rig.reframed(scale=2)

    monkeypatch.setattr("sgccca.calibrate.self_calibrated", self_calibrated)
    given = in_time_order({"only": simulate(0, 20)}, 2, 1, 1)
    splits = with_recovered_rigs(Splits(given.train, given.test, given.test), 0)
    assert [(r.identity, r.frames.tolist()) for r in seen] == [(None, list(range(10)))]
    assert splits.protocol == "paper"
    assert splits.test[0].rig is splits.train[0].rig is not given.train[0].rig


def test_graphs_are_built_once_however_many_epochs_read_them(monkeypatch):
    method, calls = SGC(), []
    connect = method.connect
    monkeypatch.setattr(method, "connect", lambda batch: calls.append(batch) or connect(batch))
    data = SceneDataModule(in_time_order({"only": simulate(0, 20)}, 2, 1, 1), method, 4)
    for stage in ("fit", "fit", "validate"):
        data.setup(stage)
        assert list(data.train_dataloader())
        assert list(data.val_dataloader())
    assert [batch.num_scenes for batch in calls] == [10, 5]


def test_identities_reach_only_the_training_of_methods_that_ask(monkeypatch):
    recording, seen = simulate(0, 60), []
    for method in (SGC(), SelfMva(cameras=recording.rig.names)):
        monkeypatch.setattr(method, "examples", lambda training: seen.extend(training) or [0])
        SceneDataModule(in_time_order({"only": recording}, 2, 1, 1), method).setup("fit")
    assert [training.identity is not None for training in seen] == [True, False]
