"""NVIDIA's three: the AI City Challenge of 2024, Metropolis's sensors, and DeepStream's camInfo.

Each gives a 3×4 projection. Their homographies repeat three of its columns, and serve only in
its absence. DeepStream's pixels count from the middle of the picture, except with `_w2p`.
"""

from functools import partial

import numpy as np

from sgccca.errors import note
from sgccca.io.calibrations.fields import Fields, checked, keys_of, names_in
from sgccca.io.calibrations.opencv import read_lens
from sgccca.io.calibrations.record import Calibration, Entry
from sgccca.io.settings import Setting

_CENTRED = "projectionmatrix3x4"  # without _w2p, DeepStream counts pixels from the middle
_TO_IMAGE = "homography matrix"
_PROJECTIONS = ("cameraprojectionmatrix", "projectionmatrix3x4w2p", _CENTRED)
# These place a sensor on a floor plan or a globe, or serve analytics.
_HARMLESS = (
    "homography(matrix)?|extrinsicmatrix|scalefactor|translationtoglobalcoordinates|origin|place"
    "|geolocation|(image|global)?coordinates|rois|tripwires|group|region|modelinfo"
)


def cameras(root: Setting) -> list[Entry]:
    if keys_of(root).intersection(_PROJECTIONS):
        return [Entry((), partial(_read_single, root))]
    if (
        root.is_mapping
        and _TO_IMAGE in root.entries()
        and not keys_of(root) & {"k", "cameramatrix"}
    ):
        return [Entry((), partial(_read_homography, root))]
    sensors = Fields(root).find("sensors") if root.is_mapping else None
    return [
        Entry(names_in(sensor, "id"), partial(_read_sensor, sensor))
        for sensor in (sensors.items() if sensors else [])
        if "id" in (keys := keys_of(sensor))
        and keys & {"cameramatrix", "intrinsicmatrix", "imagecoordinates"}
    ]


def _read_single(root: Setting) -> Calibration:
    fields, keys = Fields(root), keys_of(root)
    calibration = Calibration(
        projection=fields.matrix("projection", *_PROJECTIONS),
        centred=keys.intersection(_PROJECTIONS) == {_CENTRED},
        metric=_PROJECTIONS[0] in keys,
    )
    fields.finish(f"{_HARMLESS}|{_CENTRED}")
    return calibration


def _read_homography(root: Setting) -> Calibration:
    fields = Fields(root)
    given = fields.need(_TO_IMAGE)
    to_image = checked(given.array(), "homography", given)
    if not np.linalg.det(to_image):
        raise given.error("is singular", "restore the published file")
    note(f'{root.file}: "{_TO_IMAGE}" maps the ground to the image, as in the AI City Challenge')
    fields.finish()
    return Calibration(homography=np.linalg.inv(to_image), metric=True)


def _read_sensor(sensor: Setting) -> Calibration:
    fields = Fields(sensor)
    K, projection = (
        fields.matrix("K", "intrinsicmatrix"),
        fields.matrix("projection", "cameramatrix"),
    )
    if projection is None:
        if K is None or (pose := fields.matrix("pose", "extrinsicmatrix")) is None:
            raise fields.need("id").error(
                f'"{names_in(sensor, "id")[0][:40]}" has no cameraMatrix',
                "give its imageCoordinates and globalCoordinates to sgccca calibrate --points",
            )
        projection = K @ pose[:3]
    listed = attributes.items() if (attributes := fields.take("attributes")) else []
    stated = {
        pair["name"].text(): pair["value"]
        for pair in (item.entries() for item in listed if item.is_mapping)
        if {"name", "value"} <= pair.keys()
    }
    about = Fields(sensor, stated)
    size = about.size(width="framewidth", height="frameheight")
    lens = read_lens(about) | read_lens(fields)
    calibration = lens | Calibration(size, K, projection=projection, metric=True)
    fields.finish(_HARMLESS)
    return calibration
