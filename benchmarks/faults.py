"""Faults planted in a sound recording, most of them in one camera."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from sgccca.core.recording import BOX_COLUMNS, Recording
from sgccca.core.scale import fit_ground_frame
from sgccca.core.upright import upright
from sgccca.geometry.projective import foot_points, transform
from sgccca.geometry.rig import Camera, Rig


@dataclass(frozen=True)
class Planted:
    recording: Recording
    cameras: set[str | None]  # those to blame; None for the rig as a whole
    kind: str  # the right name for the fault
    lag: int | None = None


Fault = Callable[[Recording, int], Planted]


def inverted(recording: Recording, camera: int) -> Planted:
    changed = _recalibrated(recording, camera, np.linalg.inv)
    return Planted(changed, {recording.rig.names[camera]}, "inverted_homography")


def resized(factor: float) -> Fault:
    def plant(recording: Recording, camera: int) -> Planted:
        table = recording.table.astype(dict.fromkeys(BOX_COLUMNS, float))
        table.loc[table["camera"] == camera, BOX_COLUMNS] *= factor
        changed = replace(recording, table=table)
        return Planted(changed, {recording.rig.names[camera]}, "wrong_resolution")

    return plant


def swapped(recording: Recording, camera: int) -> Planted:
    """With the next camera."""
    names, other = recording.rig.names, (camera + 1) % len(recording.rig)
    column = recording.table["camera"].replace({camera: other, other: camera})
    changed = replace(recording, table=recording.table.assign(camera=column))
    return Planted(changed, {names[camera], names[other]}, "swapped_cameras")


def corners(recording: Recording, camera: int) -> Planted:
    table, own = recording.table, recording.table["camera"] == camera
    far = {"w": table["w"] + own * table["x"], "h": table["h"] + own * table["y"]}
    changed = replace(recording, table=table.assign(**{k: v.clip(0) for k, v in far.items()}))
    return Planted(changed, {recording.rig.names[camera]}, "corners_as_size")


def late(frames: int) -> Fault:
    def plant(recording: Recording, camera: int) -> Planted:
        table = recording.table
        table = table.assign(frame=table["frame"] + frames * (table["camera"] == camera))
        changed = replace(recording, table=table)
        return Planted(changed, {recording.rig.names[camera]}, "time_offset", frames)

    return plant


def slips(frames: int, share: float = 0.5) -> Fault:
    """From this `share` of the recording on, it is so many frames late."""

    def plant(recording: Recording, camera: int) -> Planted:
        table, start = recording.table, np.quantile(recording.frames, share)
        late = (table["camera"] == camera) & (table["frame"] >= start)
        lost = late & (table["frame"] < start - frames)
        changed = replace(recording, table=table.assign(frame=table["frame"] + frames * late))
        return Planted(changed.take(~lost), {recording.rig.names[camera]}, "time_slip", frames)

    return plant


def drifts(ratio: float) -> Fault:
    """It counts so many frames for each of the others'."""

    def plant(recording: Recording, camera: int) -> Planted:
        table = recording.table
        own = (table["frame"] * ratio).round().astype(np.int64)
        frame = own.where(table["camera"] == camera, table["frame"])
        first = table["frame"].groupby([table["camera"], frame]).transform("min") == table["frame"]
        changed = replace(recording, table=table.assign(frame=frame)).take(first)
        return Planted(changed, {recording.rig.names[camera]}, "frame_rate")

    return plant


def restarts(share: float = 0.5) -> Fault:
    def plant(recording: Recording, camera: int) -> Planted:
        table, start = recording.table, int(np.quantile(recording.frames, share))
        later = (table["camera"] == camera) & (table["frame"] >= start)
        changed = replace(recording, table=table.assign(frame=table["frame"] - start * later))
        by_frame = changed.take(np.argsort(changed.table["frame"].to_numpy(), kind="stable"))
        return Planted(by_frame, {recording.rig.names[camera]}, "counter_restart")

    return plant


def knocked(across: float, down: float, share: float = 0.5) -> Fault:
    """From this `share` of the recording on, its picture is shifted by these shares of its size."""

    def plant(recording: Recording, camera: int) -> Planted:
        table, (width, height) = recording.table, recording.rig.size[camera].tolist()
        later = (table["camera"] == camera) & (
            table["frame"] >= np.quantile(recording.frames, share)
        )
        moved = {"x": table["x"] + across * width * later, "y": table["y"] + down * height * later}
        changed = replace(recording, table=table.assign(**moved))
        return Planted(changed, {recording.rig.names[camera]}, "camera_moved")

    return plant


def centres(recording: Recording, _: int) -> Planted:
    """In every camera."""
    table = recording.table
    table = table.assign(x=table["x"] + table["w"] / 2, y=table["y"] + table["h"] / 2)
    return Planted(fit_ground_frame(replace(recording, table=table)), {None}, "centres_as_corners")


def doubled(share: float) -> Fault:
    """In every camera, with the copies a little off."""

    def plant(recording: Recording, camera: int) -> Planted:
        rng, rows = np.random.default_rng(camera), np.arange(len(recording))
        changed = recording.take(np.append(rows, rows[rng.random(len(rows)) < share]))
        table = changed.table.astype(dict.fromkeys(BOX_COLUMNS, float))
        noise = rng.normal(0, 0.01, (len(table), 2)) * table[["h"]].to_numpy()
        table.loc[len(rows) :, ["x", "y"]] += noise[len(rows) :]
        return Planted(replace(changed, table=table), {None}, "doubled_boxes")

    return plant


def elsewhere(recording: Recording, camera: int) -> Planted:
    """It watches other ground, with other people on it: its own, played backwards."""
    table = recording.table
    backwards = table["frame"].min() + table["frame"].max() - table["frame"]
    table = table.assign(frame=backwards.where(table["camera"] == camera, table["frame"]))
    changed = reframed(shift=200)(replace(recording, table=table), camera).recording
    return Planted(changed, {recording.rig.names[camera]}, "no_overlap")


def reframed(shift: float = 0, degrees: float = 0, scale: float = 1, mirror: bool = False) -> Fault:
    """About the middle of the people, with `shift` in metres."""

    def plant(recording: Recording, camera: int) -> Planted:
        cos, sin = scale * np.cos(np.radians(degrees)), scale * np.sin(np.radians(degrees))
        matrix = np.array([[cos, -sin, 0.6 * shift], [sin, cos, 0.8 * shift], [0, 0, 1]])
        matrix = matrix @ np.diag([1, -1 if mirror else 1, 1])
        centred = fit_ground_frame(recording, float(recording.rig.units_per_metre[0]))
        changed = _recalibrated(centred, camera, lambda homography: matrix @ homography)
        return Planted(changed, {recording.rig.names[camera]}, "ground_frame")

    return plant


def in_another_world(recording: Recording, matrix: np.ndarray) -> Recording:
    """No fault: the same cameras, calibrated in the world that `matrix` [4, 4] leads to."""
    rig, back = recording.rig, np.linalg.inv(matrix)
    cameras = [
        Camera(name, tuple(size), None, rig.projection[index].numpy() @ back, **rig.lens(index))
        for index, (name, size) in enumerate(zip(rig.names, rig.size.tolist(), strict=True))
    ]
    return replace(recording, rig=Rig.from_cameras(cameras))


def turned(recording: Recording, camera: int, turns: int) -> Recording:
    """No fault: a camera whose picture is turned, as its owner would describe it."""
    rig = recording.rig
    rig = replace(rig, turns=turns * (torch.arange(len(rig)) == camera).double())
    recording = upright(replace(recording, rig=rig))
    rig, kind = recording.rig, "projection" if rig.has_projection.all() else "homography"
    cameras = [
        Camera(name, tuple(size), **{kind: matrix.numpy()})
        for name, size, matrix in zip(rig.names, rig.size.tolist(), getattr(rig, kind), strict=True)
    ]
    return replace(recording, rig=Rig.from_cameras(cameras))


def spoil_homographies(recording: Recording, metres: float, seed: int) -> Recording:
    """Each homography with a random projective warp that moves its people this far on average."""
    rng, rig, cameras = np.random.default_rng(seed), recording.rig, []
    ground = rig.to_ground(foot_points(recording.box), recording.camera)
    for index, (name, (width, height)) in enumerate(zip(rig.names, rig.size.tolist(), strict=True)):
        own = ground[(recording.camera == index) & ground.isfinite().all(1)]
        patch = torch.eye(3).double()
        patch[:2] *= own.std(0).norm()
        patch[:2, 2] = own.mean(0)
        change = torch.from_numpy(rng.normal(size=(3, 3)) * [[1], [1], [0.3]])
        strength = 0.05
        for _ in range(5):
            warp = patch @ (torch.eye(3) + strength * change) @ patch.inverse()
            strength *= metres / float((transform(warp, own)[0] - own).norm(dim=1).mean())
        cameras.append(Camera(name, (width, height), (warp @ rig.homography[index]).numpy()))
    return replace(recording, rig=Rig.from_cameras(cameras))


def _recalibrated(
    recording: Recording, camera: int, change: Callable[[np.ndarray], np.ndarray]
) -> Recording:
    """With homographies alone, and the unit and origin found anew as for a user's rig."""
    rig = recording.rig
    cameras = [
        Camera(name, tuple(size), change(homography) if index == camera else homography)
        for index, (name, size, homography) in enumerate(
            zip(rig.names, rig.size.tolist(), rig.homography.numpy(), strict=True)
        )
    ]
    return fit_ground_frame(replace(recording, rig=Rig.from_cameras(cameras)))
