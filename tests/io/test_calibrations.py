"""Each tool's own formula shows points of the ground, and the rig that was read finds them."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

from sgccca import InputError, Rig
from sgccca.errors import InputWarning
from sgccca.io.own_rig import read_rig, read_rig_config, write_rig_config
from tests.io import foreign
from tests.io.foreign import FISHEYE, LENS, SIZE, as_json, as_storage, as_yaml, write

pytestmark = pytest.mark.filterwarnings("error::sgccca.errors.InputWarning")
CAMERAS = foreign.scene()[0]
PLACES = np.c_[np.random.default_rng(0).uniform(-2, 2, (40, 2)), np.zeros(40)]


def ordinary(terms=LENS):
    return lambda points: cv2.projectPoints(points, *np.zeros((2, 3)), np.eye(3), np.array(terms))[
        0
    ][:, 0]


def fisheye(terms=FISHEYE):
    lens = np.eye(3), np.array(terms)
    return lambda points: cv2.fisheye.projectPoints(points[None], *np.zeros((2, 3)), *lens)[0][0]


def straight(points):
    return points[:, :2] / points[:, 2:]


def assert_finds_the_ground(folder, lens=straight, unit=1, metres=1e-5):
    rig = Rig.from_cameras(read_rig_config(folder).cameras, unit)
    for index, c in enumerate(CAMERAS):
        pixels = lens(PLACES @ c.R.T + c.t) @ c.K[:2, :2].T + c.K[:2, 2]
        inside = ((pixels > 0) & (pixels < SIZE)).all(1)
        assert inside.sum() > 10
        ground = rig.to_ground(torch.tensor(pixels), torch.full([len(pixels)], index))
        np.testing.assert_allclose(ground[inside], PLACES[inside, :2], atol=metres)


def shared(folder, files, **keys):
    return write(folder, files, lambda _: {"calibration": list(files)} | keys)


def own_files(folder, suffix, text, keys=lambda _: {}):
    files = {c.name + suffix: text(c) for c in CAMERAS}
    return write(folder, files, lambda c: {"calibration": c.name + suffix} | keys(c))


def pose(c):
    return {"rvec": c.rvec, "tvec": c.t}


@pytest.mark.parametrize(
    ("files", "lens", "unit"),
    [
        (foreign.anipose(CAMERAS), ordinary(), 1),
        (foreign.anipose(CAMERAS, FISHEYE, fisheye=True), fisheye(), 1),
        (foreign.anipose(CAMERAS, LENS[:4], fisheye=False), ordinary(LENS[:4]), 1),
        (foreign.caliscope(CAMERAS), ordinary(), 1),
        (foreign.caliscope(CAMERAS, "cam_{}"), ordinary(), 1),
        (foreign.easymocap(CAMERAS), ordinary(), 1),
        (foreign.panoptic(CAMERAS), ordinary(), 100),
        (foreign.shelf(CAMERAS), ordinary(), 1000),
        (foreign.kalibr(CAMERAS, imu=True), ordinary(LENS[:4]), 1),
        (foreign.kalibr(CAMERAS, model="equidistant", terms=FISHEYE, imu=True), fisheye(), 1),
        (foreign.colmap(CAMERAS), ordinary(), 1),
        (foreign.colmap(CAMERAS, "PINHOLE", (), "{}/000017.png"), straight, 1),
        (foreign.colmap(CAMERAS, "SIMPLE_PINHOLE", (), "{}_frame_3.JPG", 1), straight, 1),
        (foreign.colmap(CAMERAS, "SIMPLE_RADIAL", [-0.1], focals=1), ordinary([-0.1, 0, 0, 0]), 1),
        (foreign.colmap(CAMERAS, "RADIAL", LENS[:2], focals=1), ordinary([*LENS[:2], 0, 0]), 1),
        (foreign.colmap(CAMERAS, "OPENCV_FISHEYE", FISHEYE), fisheye(), 1),
        (foreign.colmap(CAMERAS, "RADIAL_FISHEYE", [0.1, 0], focals=1), fisheye([0.1, 0, 0, 0]), 1),
        (foreign.metropolis(CAMERAS), straight, 1),
        (foreign.metropolis(CAMERAS, without="cameraMatrix"), straight, 1),
        ({"all.yaml": as_yaml({c.name: {"K": c.K} | pose(c) for c in CAMERAS})}, straight, 1),
        (
            {
                "all.json": as_json(
                    {
                        c.name[-1]: {
                            "K": c.K.ravel(),
                            "RT": np.c_[c.R, c.t].ravel(),
                            "imgSize": SIZE,
                        }
                        for c in CAMERAS
                    }
                )
            },
            straight,
            1,
        ),
        ({"all.txt": as_json([{"id": c.name, "P": c.P.T} for c in CAMERAS])}, straight, 1),
    ],
)
def test_a_file_of_all_cameras(tmp_path, files, lens, unit):
    assert_finds_the_ground(shared(tmp_path, files), lens, unit)


CENTRED = np.array([[1, 0, -SIZE[0] / 2], [0, 1, -SIZE[1] / 2], [0, 0, 1]])
TERMS = dict(zip(["k1", "k2", "p1", "p2", "k3"], LENS, strict=True))


def separate(c):
    return dict(zip(["fx", "fy", "cx", "cy"], foreign.pinhole(c), strict=True))


@pytest.mark.parametrize(
    ("suffix", "text", "lens"),
    [
        (
            ".json",
            lambda c: as_json(
                {"camera projection matrix": -c.P, "homography matrix": c.P[:, [0, 1, 3]]}
            ),
            straight,
        ),
        (
            ".yml",
            lambda c: as_yaml(
                {"projectionMatrix_3x4_w2p": c.P.ravel(), "modelInfo": {"height": 2}}
            ),
            straight,
        ),
        (".yml", lambda c: as_yaml({"projectionMatrix_3x4": (CENTRED @ c.P).ravel()}), straight),
        (".xml", lambda c: as_storage(".xml", {"K": c.K, "distCoef": LENS} | pose(c)), ordinary()),
        (".json", lambda c: as_storage(".json", {"K": c.K, "P": c.P, "D": LENS}), ordinary()),
        (
            ".yml",
            lambda c: as_storage(".yml", {"K": c.K, "D": FISHEYE, "fisheye_model": 1} | pose(c)),
            fisheye(),
        ),
        (".json", lambda c: as_json({"homography matrix": c.P[:, [0, 1, 3]]}), straight),
        (
            ".json",
            lambda c: as_json({"K": c.K, "D": FISHEYE, "type": "fisheye"} | pose(c)),
            fisheye(),
        ),
        (
            ".json",
            lambda c: as_json({"K": c.K, "D": {"type": "equidistant", "data": FISHEYE}} | pose(c)),
            fisheye(),
        ),
        (".json", lambda c: as_json({"mtx": c.K, "rvecs": [c.rvec], "tvecs": [c.t]}), straight),
        (".yml", lambda c: as_yaml(separate(c) | TERMS | pose(c)), ordinary()),
        (
            ".cfg",
            lambda c: as_json(
                {"intrinsics": separate(c), "distortion": TERMS, "extrinsics": pose(c)}
            ),
            ordinary(),
        ),
        (
            ".json",
            lambda c: as_json(
                {"K": c.K, "RadialDistortion": LENS[[0, 1, 4]], "TangentialDistortion": LENS[2:4]}
                | pose(c)
            ),
            ordinary(),
        ),
    ],
)
def test_a_file_for_each_camera(tmp_path, suffix, text, lens):
    assert_finds_the_ground(own_files(tmp_path, suffix, text), lens)


@pytest.mark.parametrize(
    "keys",
    [
        pose,
        lambda c: pose(c) | {"size": None},
        lambda c: (
            pose(c) | {"calibration": None, "K": f"{c.name}.yaml", "distortion": f"{c.name}.yaml"}
        ),
        lambda c: (
            pose(c)
            | {"calibration": None, "K": c.K, "distortion": FISHEYE, "distortion_model": "fisheye"}
        ),
    ],
)
def test_a_fisheye_however_it_is_named_is_also_written_as_one(tmp_path, keys):
    folder = own_files(tmp_path / "old", ".yaml", foreign.ros, keys)
    write_rig_config(read_rig_config(folder), tmp_path / "new")
    for rig in (folder, tmp_path / "new"):
        assert_finds_the_ground(rig, fisheye())


def test_kalibrs_chain_leads_from_each_camera_to_the_next(tmp_path):
    first = CAMERAS[0]
    cameras = read_rig_config(shared(tmp_path, foreign.kalibr(CAMERAS))).cameras
    for read, c in zip(cameras, CAMERAS, strict=True):
        expected = c.P @ np.linalg.inv(np.r_[np.c_[first.R, first.t], [[0, 0, 0, 1]]])
        np.testing.assert_allclose(read.projection, expected, atol=1e-6)


def unified(p, xi=0.6):
    return p[:, :2] / (p[:, 2] + xi * np.linalg.norm(p, axis=1))[:, None]


def extended_unified(p, alpha=0.6, beta=1.1):
    d = np.sqrt(beta * (p[:, :2] ** 2).sum(1) + p[:, 2] ** 2)
    return p[:, :2] / (alpha * d + (1 - alpha) * p[:, 2])[:, None]


def double_sphere(p, xi=-0.2, alpha=0.59):
    z = xi * np.linalg.norm(p, axis=1) + p[:, 2]
    return p[:, :2] / (alpha * np.sqrt((p[:, :2] ** 2).sum(1) + z**2) + (1 - alpha) * z)[:, None]


def field_of_view(p, omega=0.9):
    r = np.linalg.norm(p[:, :2], axis=1, keepdims=True)
    return p[:, :2] / r * np.arctan2(2 * r * np.tan(omega / 2), p[:, 2:]) / omega


def division(p, k=-0.15):
    return straight(p) * 2 / (1 + np.sqrt(1 - 4 * k * (straight(p) ** 2).sum(1, keepdims=True)))


def omni_radtan(p):
    return ordinary([-0.1, 0.02, 0, 0])(np.c_[unified(p), np.ones(len(p))])


@pytest.mark.parametrize(
    ("files", "lens"),
    [
        (foreign.kalibr(CAMERAS, "omni", [0.6], "radtan", [-0.1, 0.02, 0, 0], True), omni_radtan),
        (foreign.kalibr(CAMERAS, "eucm", [0.6, 1.1], "none", [], True), extended_unified),
        (foreign.kalibr(CAMERAS, "ds", [-0.2, 0.59], "none", [], True), double_sphere),
        (foreign.kalibr(CAMERAS, "pinhole", [], "fov", [0.9], True), field_of_view),
        (foreign.colmap(CAMERAS, "FOV", [0.9]), field_of_view),
        (foreign.colmap(CAMERAS, "EUCM", [0.6, 1.1]), extended_unified),
        (foreign.colmap(CAMERAS, "DIVISION", [-0.15]), division),
        (foreign.colmap(CAMERAS, "RAD_TAN_THIN_PRISM_FISHEYE", [*FISHEYE, *[0] * 8]), fisheye()),
        (
            foreign.colmap(CAMERAS, "THIN_PRISM_FISHEYE", np.insert(FISHEYE, [2, 2, 4, 4], 0)),
            fisheye(),
        ),
    ],
)
def test_another_lens_model_is_fitted_to_a_millimetre(tmp_path, files, lens):
    assert_finds_the_ground(shared(tmp_path, files), lens, metres=1e-3)


def test_a_fit_that_misses_says_by_how_much(tmp_path):
    with pytest.warns(InputWarning, match=r"by up to \d\.\d pixels"):
        read_rig_config(shared(tmp_path, foreign.kalibr(CAMERAS, "omni", [0.6], imu=True)))
    with pytest.raises(InputError, match="neither of OpenCV's models"):
        read_rig_config(
            shared(tmp_path, foreign.kalibr(CAMERAS, "omni", [0.6], terms=[0, 0, 0.1, 0], imu=True))
        )


@pytest.mark.parametrize("kappa", [0, 0.008, -0.002])
def test_tsais_kappa_undistorts(tmp_path, kappa):
    folder = own_files(tmp_path, ".xml", lambda c: foreign.tsai(c, kappa))
    rig = Rig.from_cameras(read_rig_config(folder).cameras, 1000)
    c, pixels = CAMERAS[1], np.random.default_rng(0).uniform([0, 450], SIZE, (50, 2))
    seen = (pixels - c.K[:2, 2]) / c.K.diagonal()[:2]
    ideal = seen * (1 + kappa * (0.005 * c.K[1, 1]) ** 2 * (seen**2).sum(1, keepdims=True))
    ground = np.linalg.solve(np.c_[c.R[:, :2], c.t], np.c_[ideal, np.ones(50)].T).T
    found = rig.to_ground(torch.tensor(pixels), torch.ones(50, dtype=int))
    np.testing.assert_allclose(found, straight(ground), atol=1e-3)


def test_a_lens_that_folds_in_the_corners_is_right_elsewhere(tmp_path):
    c = CAMERAS[1]
    focal, corner = 0.005 * c.K[1, 1], np.hypot(*SIZE) / 2 / c.K[1, 1]

    def cameras(fold):
        text = foreign.tsai(c, -1 / (3 * (focal * fold * corner) ** 2))
        return read_rig_config(own_files(tmp_path, ".xml", lambda _: text)).cameras

    with pytest.warns(InputWarning, match="in the outermost"):
        rig = Rig.from_cameras(cameras(0.9), 1000)
    pixels = np.random.default_rng(0).uniform([300, 450], [980, 620], (50, 2))
    seen = (pixels - c.K[:2, 2]) / c.K.diagonal()[:2]
    ideal = seen * (1 - (seen**2).sum(1, keepdims=True) / (3 * (0.9 * corner) ** 2))
    ground = np.linalg.solve(np.c_[c.R[:, :2], c.t], np.c_[ideal, np.ones(50)].T).T
    found = rig.to_ground(torch.tensor(pixels), torch.ones(50, dtype=int))
    np.testing.assert_allclose(found, straight(ground), atol=5e-3)
    with pytest.raises(InputError, match="neither of OpenCV's models"):
        cameras(0.3)


@pytest.mark.parametrize(
    ("keys", "names", "split"),
    [
        (["M1", "D1", "M2", "D2"], "12", True),
        (
            ["cameraMatrixL", "distCoeffsL", "cameraMatrixR", "distCoeffsR"],
            ["left", "right"],
            False,
        ),
    ],
)
def test_a_stereo_pair_has_the_first_cameras_world(tmp_path, keys, names, split):
    first, second, terms = *CAMERAS[:2], np.array(LENS)
    R = second.R @ first.R.T
    T = second.t - R @ first.t
    rectified = cv2.stereoRectify(first.K, terms, second.K, terms, SIZE, R, T[:, None])
    lenses = dict(zip(keys, [first.K, terms, second.K, terms], strict=True))
    pose = {"R": R, "T": T} | dict(zip(["R1", "R2", "P1", "P2", "Q"], rectified, strict=False))
    parts = {"in.yml": lenses, "ex.yml": pose} if split else {"pair.yml": lenses | pose}
    for name, entries in parts.items():
        (tmp_path / name).write_text(as_storage(".yml", entries))
    own = [{"size": list(SIZE), "calibration": list(parts), "calibration_name": n} for n in names]
    (tmp_path / "rig.yaml").write_text(as_yaml({"cameras": dict(zip("ab", own, strict=True))}))
    world = np.r_[np.c_[first.R, first.t], [[0, 0, 0, 1]]]
    for camera, true in zip(read_rig_config(tmp_path).cameras, CAMERAS, strict=False):
        np.testing.assert_allclose(camera.projection @ world, true.P, atol=1e-6)
        np.testing.assert_allclose(camera.distortion, LENS)


def resized(c, width, height):
    K = np.diag([width / SIZE[0], height / SIZE[1], 1]) @ c.K
    return {"K": K, "dist": LENS} | pose(c)


def test_a_calibration_of_another_size_is_scaled(tmp_path):
    own_files(
        tmp_path, ".yml", lambda c: as_yaml(resized(c, 1920, 1080) | {"image_size": [1920, 1080]})
    )
    with pytest.warns(InputWarning, match=r"1920×1080.*1280×720, so it is scaled"):
        assert_finds_the_ground(tmp_path, ordinary())
    own_files(tmp_path, ".xml", lambda c: foreign.tsai(c, 0, times=2))
    with pytest.warns(InputWarning, match="2560×1440"):
        assert_finds_the_ground(tmp_path, unit=1000)


def test_another_shape_must_be_confirmed(tmp_path):
    def text(c):
        return as_yaml(resized(c, 704, 576) | {"width": 704, "height": 576})

    with pytest.raises(InputError, match=r"another shape.*calibration_size: 704×576"):
        read_rig_config(own_files(tmp_path, ".yml", text))
    own_files(tmp_path, ".yml", text, lambda _: {"calibration_size": "704×576"})
    assert_finds_the_ground(tmp_path, ordinary())


@pytest.mark.parametrize("stated", [[720, 1280], [1920, 1080], [9, 6]])
def test_a_size_that_the_matrix_belies_is_not_used(tmp_path, stated):
    own_files(tmp_path, ".yml", lambda c: as_yaml(resized(c, *SIZE) | {"size": stated}))
    with pytest.warns(InputWarning, match="its matrix fits 1280×720"):
        assert_finds_the_ground(tmp_path, ordinary())


def test_the_principal_point_betrays_a_size_that_nobody_states(tmp_path):
    with pytest.warns(InputWarning, match=r"about 1920×1080.*calibration_size"):
        read_rig_config(own_files(tmp_path, ".yml", lambda c: as_yaml(resized(c, 1920, 1080))))


def test_the_usual_fisheye_scripts_file_is_taken_for_one(tmp_path):
    own_files(tmp_path, ".json", lambda c: as_json({"DIM": SIZE, "K": c.K, "D": FISHEYE}), pose)
    with pytest.warns(InputWarning, match="taken for a fisheye"):
        assert_finds_the_ground(tmp_path, fisheye())


def test_what_is_not_understood_is_named(tmp_path):
    with pytest.warns(InputWarning, match='toml: not understood, and so ignored: "offset"$'):
        read_rig_config(shared(tmp_path, foreign.anipose(CAMERAS, offset=[9, 9], error=0.3)))
    with pytest.raises(InputError, match="a lens model that is not read"):
        read_rig_config(shared(tmp_path, foreign.anipose(CAMERAS), distortion_model="fishey"))
    keys = {"calibration": None, "K": "calibration.toml", "R": "calibration.toml"}
    with pytest.raises(InputError, match="without the lens distortion"):
        read_rig_config(shared(tmp_path, foreign.anipose(CAMERAS), t="calibration.toml", **keys))


def renamed(pattern, numbers=(1, 2, 3)):
    return [
        SimpleNamespace(**vars(c) | {"name": pattern.format(n)})
        for n, c in zip(numbers, CAMERAS * 2, strict=False)
    ]


@pytest.mark.parametrize("pattern", ["CAM_{:02d}", "{}", "int_cam{:02d}_img"])
def test_a_camera_is_found_however_its_name_is_spelt(tmp_path, pattern):
    files = foreign.metropolis(renamed(pattern)[::-1])
    assert_finds_the_ground(shared(tmp_path, files))


def test_counting_from_zero_is_never_mistaken_in_silence(tmp_path):
    with pytest.raises(InputError, match=r'no camera "cam3".*calibration_name.*0, 1, 2'):
        read_rig_config(shared(tmp_path, foreign.metropolis(renamed("{}", range(3)))))
    with pytest.warns(InputWarning, match=r'"cam." is taken to be its'):
        read_rig_config(shared(tmp_path, foreign.metropolis(renamed("{}", range(1, 6)))))
    with pytest.raises(InputError, match="counts its cameras from 0"):
        read_rig_config(shared(tmp_path, foreign.metropolis(renamed("{}", range(5)))))
    keys = {
        c.name: {"calibration": "calibration.json", "calibration_name": k}
        for k, c in enumerate(CAMERAS)
    }
    assert_finds_the_ground(write(tmp_path, {}, lambda c: keys[c.name]))


def test_a_tools_name_wins_over_its_tables_number(tmp_path):
    assert_finds_the_ground(shared(tmp_path, foreign.anipose(renamed("{}"))), ordinary())


@pytest.mark.parametrize("named", ["sparse", "sparse/images.txt", "sparse/cameras.txt"])
def test_one_part_of_a_model_finds_the_other_and_both_are_protected(tmp_path, named):
    write(tmp_path, foreign.colmap(CAMERAS), lambda _: {"calibration": named})
    assert_finds_the_ground(tmp_path, ordinary())
    assert {*(tmp_path / "sparse").iterdir()} <= {*read_rig_config(tmp_path).inputs}


def test_a_metric_tools_own_unit_replaces_the_estimate(tmp_path):
    shared(tmp_path, foreign.shelf(CAMERAS))
    foreign.scene()[1].to_csv(tmp_path / "detections.csv", index=False)
    for rig in (tmp_path, write_rig_config(read_rig_config(tmp_path), tmp_path / "new")):
        assert read_rig(rig).rig.units_per_metre.tolist() == pytest.approx([1000] * 3)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("tool", [foreign.anipose, foreign.easymocap, foreign.colmap])
def test_a_file_saved_on_windows(tmp_path, tool, encoding):
    shared(tmp_path, files := tool(CAMERAS))
    for name, text in files.items():
        (tmp_path / name).write_text("\n" * name.endswith("txt") + text, encoding, newline="\r\n")
    assert_finds_the_ground(tmp_path, ordinary())


@pytest.mark.parametrize("key", ["calibration", "homography"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("calibration.txt", b"Homography matrix: 1 0 0;0 1 0;0 0 1\nReprojection error: 1.5\n"),
        ("calib.txt", b"P0: 7.07e+02 0 6.04e+02 0\n\tR0_rect: 1 0 0: 1\n"),
        ("transforms.json", b'{"w": 1280, "h": 720, "fl_x": 900, "k1": 0, "frames": [{"a": 1}]}'),
        ("sfm_data.json", b'{"intrinsics": [{"key": 0}], "extrinsics": [{"key": 0}]}'),
        ("cameras.xml", b"<document><chunk><sensors/></chunk></document>"),
        ("config.toml", b"[project]\nframe_rate = 25\n"),
        ("cameras.bin", b"\3\0\0\0\0\0\0\0\1\0\0\0\xff\x81"),
        ("calibration.pkl", b"\x80\4\x95\x10\0\0\0}\x94\x8c\1K\x94."),
    ],
)
def test_any_other_format_is_told_so(tmp_path, key, name, content):
    (write(tmp_path, {}, lambda _: {key: name}) / name).write_bytes(content)
    with pytest.raises(
        InputError,
        match=f"{name}: is in a calibration format that is not read.*Anipose.*Kalibr.*COLMAP",
    ):
        read_rig_config(tmp_path)


def changed(files, old, new):
    assert any(old in text for text in files.values())
    return {name: text.replace(old, new) for name, text in files.items()}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (changed(foreign.anipose(CAMERAS), "size =", "size"), "not valid TOML.*line 3"),
        (changed(foreign.panoptic(CAMERAS), '"K":', '"K"'), "not valid JSON.*line"),
        (
            changed(foreign.colmap(CAMERAS), "FULL_OPENCV", "EQUIRECTANGULAR"),
            "EQUIRECTANGULAR, which is not",
        ),
        (changed(foreign.colmap(CAMERAS), "FULL_", ""), "camera 9 gives 14 values; give 10"),
        (changed(foreign.colmap(CAMERAS), "\n9 F", "\n6 F"), "cameras.txt has no camera 9"),
        (
            changed(foreign.colmap(CAMERAS, image="{}/1.jpg"), "cam2/1", "cam1/2"),
            '2 cameras that could be "cam1"',
        ),
        (changed(foreign.kalibr(CAMERAS, imu=True), "radtan", "mine"), "yaml:.*Kalibr's models"),
        ({"a.yaml": foreign.ros(CAMERAS[0], "double_sphere")}, "yaml:.*a lens model that is not"),
        (foreign.anipose(CAMERAS, fisheye=True), "at most 4 terms"),
        (foreign.anipose(CAMERAS[:1]), 'fits both "cam1" and "cam2"'),
        ({"a.xml": '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'}, "not plain, well-formed XML"),
        ({"a.json": as_json({"rotation": [110, 0, -57]})}, "angles in degrees"),
        ({"a.toml": "\n"}, "is empty"),
        ({"a.xml": "<a>" * 5000 + "</a>" * 5000}, "nested"),
        ({"a.json": "[" * 100_000}, "nested"),
        ({"a.toml": "#" * 2**20 + "\n"}, "larger than 1 MB"),
    ],
)
def test_a_faulty_file_is_explained(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_rig_config(shared(tmp_path, files))
