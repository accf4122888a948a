"""A simulated rig, written as other tools write it."""

import json
from functools import cache
from types import SimpleNamespace

import cv2
import numpy as np
import pandas as pd
import yaml

from sgccca.simulate import simulate

SIZE = (1280, 720)
LENS = np.array([-0.25, 0.08, 1e-3, -2e-3, 0.01])
FISHEYE = np.array([0.04, 0.02, -0.01, 0.002])


@cache
def scene():
    """Three cameras of one size, named cam1 to cam3, and the boxes that they see in 12 frames."""
    recording = simulate(3, 12, cameras=3, people=5, area=25, projection=True, calibration_error=0)
    scale = SIZE[0] / recording.rig.size[:, 0].numpy()
    cameras, lower = [], np.zeros(3)
    for index, projection in enumerate(recording.rig.projection.numpy()):
        K, R, centre = cv2.decomposeProjectionMatrix(projection)[:3]
        K, t = (
            np.diag([scale[index], scale[index], 1]) @ K / K[2, 2],
            -R @ centre[:3, 0] / centre[3],
        )
        K[0, 1], K[1, 2], lower[index] = 0, SIZE[1] / 2, SIZE[1] / 2 - K[1, 2]
        pose = {"R": R, "rvec": cv2.Rodrigues(R)[0].ravel(), "t": t, "P": K @ np.c_[R, t]}
        cameras.append(SimpleNamespace(name=f"cam{index + 1}", K=K, **pose))
    boxes = recording.table[["frame", "camera", *"xywh"]].assign(id=recording.identity.numpy())
    boxes[[*"xywh"]] = (boxes[[*"xywh"]] * scale[boxes["camera"], None]).round(1)
    boxes["y"] = (boxes["y"] + lower[boxes["camera"]]).round(1)
    return cameras, boxes.assign(camera="cam" + (boxes["camera"] + 1).astype(str))


def plain(content):
    return json.loads(json.dumps(content, default=np.ndarray.tolist))


def as_json(content):
    return json.dumps(plain(content), indent="\t")


def as_yaml(content):
    return yaml.safe_dump(plain(content), default_flow_style=None)


def as_toml(tables):
    return "".join(
        f"[{name}]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in table.items()) + "\n"
        for name, table in plain(tables).items()
    )


def as_storage(suffix, entries):
    """By OpenCV itself."""
    storage = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for key, value in entries.items():
        storage.write(key, value)
    return storage.releaseAndGetString()


def write(folder, files, keys, **top):
    """`keys` gives each camera's entry of rig.yaml, from the camera."""
    cameras = {c.name: {"size": SIZE} | keys(c) for c in scene()[0]}
    for name, text in (files | {"rig.yaml": as_yaml({"cameras": cameras} | top)}).items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text(text)
    return folder


def anipose(cameras, lens=LENS, **more):
    tables = {
        f"cam_{k}": {"name": c.name, "size": SIZE, "matrix": c.K, "distortions": lens}
        | {"rotation": c.rvec, "translation": c.t}
        | more
        for k, c in enumerate(cameras)
    }
    return {"calibration.toml": as_toml(tables | {"metadata": {"adjusted": False}})}


def caliscope(cameras, table="cameras.{}"):
    tables = {
        table.format(k): {"cam_id": k, "rotation_count": 1, "size": SIZE, "matrix": c.K}
        | {"distortions": LENS, "rotation": c.R, "translation": c.t, "exposure": -7}
        for k, c in enumerate(cameras, 1)
    }
    return {"camera_array.toml": as_toml(tables | {"charuco": {"columns": 4}})}


def easymocap(cameras):
    inner, outer = ({"names": [c.name for c in cameras]} for _ in range(2))
    for c in cameras:
        inner |= {f"K_{c.name}": c.K, f"dist_{c.name}": LENS[None]}
        inner |= {f"W_{c.name}": SIZE[0], f"H_{c.name}": SIZE[1]}
        outer |= {f"R_{c.name}": c.rvec, f"Rot_{c.name}": c.R, f"T_{c.name}": c.t}
    return {"intri.yml": as_storage(".yml", inner), "extri.yml": as_storage(".yml", outer)}


def panoptic(cameras, axes=None):
    listed = [
        {"name": c.name, "type": "hd", "resolution": SIZE, "panel": 0, "node": k, "K": c.K}
        | {"distCoef": LENS, "R": c.R if axes is None else c.R @ axes, "t": 100 * c.t[:, None]}
        for k, c in enumerate(cameras)
    ]
    return {"calibration.json": as_json({"calibDataSource": "test", "cameras": listed})}


def shelf(cameras):
    content = {
        k: {"k": LENS[[0, 1, 4], None], "p": LENS[2:4, None], "R": c.R}
        | {"T": -1000 * c.R.T @ c.t[:, None]}
        | dict(zip(["fx", "fy", "cx", "cy"], pinhole(c), strict=True))
        for k, c in enumerate(cameras, 1)
    }
    return {"calibration_shelf.json": as_json(content)}


def pinhole(camera):
    return camera.K[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()


def kalibr(cameras, projection="pinhole", shape=(), model="radtan", terms=LENS[:4], imu=False):
    chain, before = {}, None
    for c in cameras:
        pose = np.r_[np.c_[c.R, c.t], [[0, 0, 0, 1]]]
        chain[c.name] = {"camera_model": projection, "intrinsics": [*shape, *pinhole(c)]}
        chain[c.name] |= {"distortion_model": model, "distortion_coeffs": terms}
        chain[c.name] |= {"resolution": SIZE, "rostopic": "/image", "cam_overlaps": []}
        if imu or before is not None:
            link = {"T_cam_imu": pose} if imu else {"T_cn_cnm1": pose @ np.linalg.inv(before)}
            chain[c.name] |= link
        before = pose
    return {"camchain.yaml": as_yaml(chain)}


def colmap(cameras, model="FULL_OPENCV", terms=(*LENS, 0, 0, 0), image="{}.jpg", focals=2):
    lenses, poses = "# Camera list\n", "# Image list\n"
    for k, c in enumerate(cameras):
        numbers = [*SIZE, *pinhole(c)[2 - focals :], *terms]
        lenses += f"{9 - k} {model} {' '.join(map(str, numbers))}\n"
        angle = np.linalg.norm(c.rvec)
        numbers = [np.cos(angle / 2), *np.sin(angle / 2) * c.rvec / angle, *c.t]
        poses += f"{k + 1} {' '.join(map(str, numbers))} {9 - k} {image.format(c.name)}\n"
        poses += "10 20.5 -1 30 1e2 7 40 50 8 60 70 9\n" * (k != 1) + "\n" * (k == 1)
    return {"sparse/cameras.txt": lenses, "sparse/images.txt": poses}


def tsai(camera, kappa=0.008, times=1):
    """On a sensor with pixels 0.005 mm high, read out `times` as finely."""
    (fx, fy, cx, cy), R, pitch = pinhole(camera), camera.R, 0.005 / times
    angles = np.arctan2(R[2, 1], R[2, 2]), -np.arcsin(R[2, 0]), np.arctan2(R[1, 0], R[0, 0])
    pose = zip(["tx", "ty", "tz", "rx", "ry", "rz"], [*1000 * camera.t, *angles], strict=True)
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<Camera name="View">
<Geometry width="{SIZE[0] * times}" height="{SIZE[1] * times}" ncx="795" nfx="752" dx="1" dy="1"
 dpx="{1.1 * pitch * fy / fx}" dpy="{pitch}"/>
<Intrinsic focal="{fy * 0.005}" kappa1="{kappa}" cx="{cx * times}" cy="{cy * times}" sx="1.1"/>
<Extrinsic {" ".join(f'{key}="{value}"' for key, value in pose)}/>
</Camera>"""


def metropolis(cameras, without=None):
    size = [{"name": "frameWidth", "value": "1280"}, {"name": "frameHeight", "value": "720"}]
    sensors = [
        {"type": "camera", "id": c.name, "scaleFactor": 40, "attributes": size}
        | {"cameraMatrix": c.P, "intrinsicMatrix": c.K, "extrinsicMatrix": np.c_[c.R, c.t]}
        | {"homography": np.eye(3), without or "rois": None}
        for c in cameras
    ]
    return {"calibration.json": as_json({"calibrationType": "cartesian", "sensors": sensors})}


def ros(camera, model="equidistant", terms=FISHEYE):
    def matrix(values):
        return {"rows": len(values), "cols": len(values[0]), "data": np.ravel(values)}

    return as_yaml(
        {"image_width": SIZE[0], "image_height": SIZE[1], "camera_name": "narrow_stereo"}
        | {"camera_matrix": matrix(camera.K), "distortion_model": model}
        | {"distortion_coefficients": matrix([terms]), "rectification_matrix": matrix(np.eye(3))}
        | {"projection_matrix": matrix(camera.K @ np.eye(3, 4))}
    )


def lines(rows, separator=","):
    return pd.DataFrame(rows).to_csv(header=False, index=False, sep=separator)


def mot(boxes, *rest):
    return lines([b.frame + 1, b.id, b.x, b.y, b.w, b.h, *rest] for b in boxes.itertuples())


def vatic(boxes, label=' "PERSON"', lost=0):
    return "".join(
        f"{b.id} {b.x} {b.y} {b.x + b.w} {b.y + b.h} {b.frame} {lost} 0 1{label}\n"
        for b in boxes.sort_values(["id", "frame"]).itertuples()
    )


def yolo(boxes, name, first=1, kind=0, rest=""):
    files = {}
    for b in boxes.itertuples():
        place = np.array([b.x + b.w / 2, b.y + b.h / 2, b.w, b.h]) / (SIZE * 2)
        line = f"{kind} {' '.join(map(str, place))}{rest.format(id=b.id)}\n"
        files[file] = files.get(file := name.format(b.frame + first), "") + line
    return files


def coco(boxes, kind=1, image=int, **more):
    return [
        {"image_id": image(b.frame), "category_id": kind, "bbox": [b.x, b.y, b.w, b.h]} | more
        for b in boxes.itertuples()
    ]


def cvat_tracks(boxes, label="person", outside=0):
    return "".join(
        f'<track id="{person}" label="{label}">'
        + "".join(
            f'<box frame="{b.frame}" outside="{outside}" {corners(b)}/>' for b in own.itertuples()
        )
        + "</track>\n"
        for person, own in boxes.groupby("id")
    )


def corners(b, scale=1):
    values = np.array([b.x, b.y, b.x + b.w, b.y + b.h]) * scale
    return 'xtl="{}" ytl="{}" xbr="{}" ybr="{}"'.format(*values)
