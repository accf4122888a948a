"""Writes a rig's folder, from a config or from a `Recording`."""

import filecmp
import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from torch import Tensor

from sgccca.core.recording import BOX_COLUMNS, Footage, Recording
from sgccca.errors import InputError, warn
from sgccca.geometry.rig import Camera, Rig
from sgccca.io.own_rig.config import FORMAT, RIG_FILE, RigConfig
from sgccca.io.own_rig.embeddings import append_keys, box_keys
from sgccca.io.own_rig.labels import label_columns
from sgccca.io.own_rig.outlines import outline_entry, plan_entry
from sgccca.io.tables import write_table
from sgccca.utils.addresses import without_secret
from sgccca.utils.files import atomic, protect_inputs, reading, write_text, writing

_LARGEST_COPY = 1 << 28  # bytes


def write_rig_config(config: RigConfig, folder: Path, in_place: bool = False) -> Path:
    """Write a complete rig: the calibration inline, and copies of the boxes and the features.

    Footage stays where it is, as does a file that is large or whose name is taken in `folder`.
    `rig.yaml` comes last, so a folder that has it is whole. Only `in_place` may it replace the
    config's own file, and then it keeps the streams' passwords, which no copy gets.
    """
    target = folder / RIG_FILE
    protect_inputs(target, [p for p in config.inputs if not (in_place and p == config.file)])
    table, embeddings = config.table, config.embeddings
    box_files = {
        name: _copied(path, folder / f"detections_{number}{path.suffix}")
        for number, (name, path) in enumerate(config.box_files.items())
    }
    files = {
        "detections": box_files,
        "video": config.videos,
        "images": config.images,
    }
    cameras = {
        camera.name: _camera_entry(camera)
        | {k: reach(v[camera.name], folder) for k, v in files.items() if camera.name in v}
        for camera in config.cameras
    }
    for name, fps in config.camera_fps.items():
        cameras[name]["fps"] = float(fps)
    for name, address in config.streams.items():
        cameras[name]["stream"] = address if in_place else without_secret(address, name)
    for name, start in config.starts.items():
        cameras[name]["start"] = start.isoformat()
    for name, seconds in config.time_offsets.items():
        cameras[name]["time_offset"] = float(seconds)
    content = {
        "format": FORMAT,
        "cameras": cameras,
        "detections": table and reach(_copied(table, folder / table.name), folder),
        "detector": config.detector,
        "embeddings": embeddings and reach(_copied(embeddings, folder / embeddings.name), folder),
        "units_per_metre": config.units_per_metre and float(config.units_per_metre),
        "metric": (config.metric and not config.units_per_metre) or None,
        "time_tolerance": config.time_tolerance,
        "fps": config.fps and float(config.fps),
        "ids": "per_camera" if config.local_ids else "shared" if config.shared_ids else None,
        "classes": list(config.classes) or None,
        "area": config.area and outline_entry(config.area),
        "zones": {name: outline_entry(own) for name, own in config.zones.items()} or None,
        "lines": {name: outline_entry(own) for name, own in config.lines.items()} or None,
    }
    if plan := config.plan:
        image = reach(_copied(plan.image, folder / plan.image.name), folder)
        content["plan"] = plan_entry(plan, image)
    given = {key: value for key, value in content.items() if value is not None}
    style: dict[str, Any] = {"default_flow_style": None, "allow_unicode": True, "width": 120}
    write_text(target, yaml.safe_dump(given, sort_keys=False, **style))
    return target


def write_rig(
    recording: Recording, folder: Path, calibrated: bool = True, with_appearance: bool = False
) -> None:
    """Write the cameras, in metres, and the boxes, to a hundredth of a pixel, with their ids.

    `with_appearance` adds the features, and the way to the pictures.
    """
    rig, table = recording.rig, folder / "detections.csv"
    for path in (table, folder / RIG_FILE):
        if path.exists():
            raise InputError("exists already", "choose a new folder", path)
    rows, fps = pd.DataFrame(recording.fields()), recording.fps
    if fps and np.allclose(rows["time"], rows["frame"] / fps, rtol=0):
        del rows["time"]
    else:
        fps = None  # the times say it
    rows = rows.round(dict.fromkeys(BOX_COLUMNS, 2)).rename(columns={"local_id": "id"})
    local_ids = "id" in rows and recording.identity is None
    footage = _steady_footage(recording) if with_appearance else {}
    first = [footage[name].first if name in footage else 0 for name in rig.names]
    rows["frame"] += np.take(first, rows["camera"])
    keys = box_keys(rows, [Footage({})] * len(rig))
    rows["camera"] = np.array(rig.names, dtype=object)[rows["camera"]]
    if recording.identity is not None:
        rows = rows.assign(
            **label_columns(recording.table["frame"].to_numpy(), recording.identity.numpy())
        )
    write_table(table, rows)
    metric = rig.reframed(centre=-rig.origin[0])
    cameras = tuple(_camera(metric, index, calibrated) for index in range(len(rig)))
    unit = 1.0 if calibrated else None
    config = RigConfig(folder / RIG_FILE, cameras, table, units_per_metre=unit)
    if with_appearance:
        config = _with_appearance(config, recording, footage, keys)
    write_rig_config(replace(config, fps=fps, local_ids=local_ids), folder)


def _steady_footage(recording: Recording) -> dict[str, Footage]:
    """The footage that a `frame_offset` can describe: one picture for each frame."""
    steady, frames = {}, recording.frames
    for name, footage in recording.footage.items():
        files = footage.source if isinstance(footage.source, Mapping) else {}
        gaps = sorted(files) != list(range(len(files)))
        if gaps or (footage.numbers(frames) != footage.first + frames).any():
            warn(f'the pictures of camera "{name}" are not one for each frame, and are left out')
        else:
            steady[name] = footage
    return steady


def _with_appearance(
    config: RigConfig, recording: Recording, footage: dict[str, Footage], keys: np.ndarray
) -> RigConfig:
    videos: dict[str, Any] = {}
    folder, images = config.file.parent, {}
    for name, own in footage.items():
        source: Any = Path(own.source) if isinstance(own.source, str) else own.source
        if isinstance(source, Mapping):  # a rig names a folder, so the files get one
            images[name] = folder / f"images_{recording.rig.names.index(name)}"
            with writing(images[name]):
                images[name].mkdir()
                for number, file in source.items():
                    (images[name] / f"{number:06d}{file.suffix}").symlink_to(file.resolve())
        else:
            (images if isinstance(source, Path) and source.is_dir() else videos)[name] = source
    features = None
    if recording.embedding is not None:
        with atomic(features := folder / f"{Path(recording.encoder).name}.npy") as file:
            np.save(file, recording.embedding.numpy())
            append_keys(file, keys)
    cameras = tuple(
        replace(camera, frame_offset=footage[camera.name].first)
        if camera.name in footage
        else camera
        for camera in config.cameras
    )
    return replace(config, cameras=cameras, videos=videos, images=images, embeddings=features)


def _camera(rig: Rig, index: int, calibrated: bool) -> Camera:
    def known(matrices: Tensor) -> np.ndarray | None:
        return matrices[index].numpy() if calibrated and matrices[index].isfinite().all() else None

    width, height = rig.size[index].tolist()
    bent, projection = calibrated and rig.has_lens[index], known(rig.projection)
    return Camera(
        rig.names[index],
        (width, height),
        homography=known(rig.homography) if projection is None else None,
        projection=projection,
        place=rig.places[index] or None,
        **(rig.lens(index) if bent else {}),
    )


def _camera_entry(camera: Camera) -> dict[str, Any]:
    values = {
        "size": [int(side) if side % 1 == 0 else side for side in camera.size],
        "homography": camera.homography,
        "projection": camera.projection,
        "K": camera.intrinsics,
        "distortion": camera.distortion,
        "distortion_model": "fisheye" if camera.fisheye else None,
        "frame_offset": camera.frame_offset or None,
        "place": camera.place,
    }
    return {key: np.asarray(value).tolist() for key, value in values.items() if value is not None}


def reach(path: Path | tuple[Path, ...], folder: Path) -> Any:
    """The way from `folder` to `path`: relative where the two are near enough to move together."""
    if isinstance(path, tuple):
        return [reach(file, folder) for file in path]
    # A link keeps its name, which may tell when the video starts.
    path, folder = path.parent.resolve() / path.name, folder.resolve()
    if path.is_relative_to(folder.parent.parent) and len(folder.parts) > 3:
        return Path(os.path.relpath(path, folder)).as_posix()
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()


def _copied(source: Path, target: Path) -> Path:
    """Where the new rig finds `source`."""
    with reading(source):
        if not source.is_file() or source.stat().st_size > _LARGEST_COPY:
            return source
        if target.exists():
            return target if filecmp.cmp(source, target, shallow=False) else source
    with atomic(target) as file, source.open("rb") as original:
        shutil.copyfileobj(original, file)
    return target
