"""Write an appearance feature for each of a rig's boxes, from its videos or images.

The file has one row per detection, in table order; name it under `embeddings` in rig.yaml.
Features are cached, so a run that was interrupted goes on where it stopped.
"""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from sgccca.cli.output import Outcome
from sgccca.errors import InputError

if TYPE_CHECKING:
    from sgccca.io.own_rig import RigConfig


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("rig", type=Path, metavar="RIG", help="a folder with rig.yaml")
    add(
        "--encoder",
        required=True,
        metavar="SPEC",
        help="onnx:FILE, resnet50_fc256:FILE or hf:MODEL",
    )
    add("-o", "--output", required=True, type=Path, metavar="OUT.npy", help="the file to write")
    add("--size", nargs=2, type=int, metavar=("H", "W"), help="of a crop; by default the model's")
    add("--normalisation", metavar="KIND", help="imagenet, 0-1 or 0-255; by default the model's")
    add("--batch-size", type=int, default=32, metavar="N", help="crops at a time (default 32)")
    add("--device", help="cpu, cuda or cuda:N; by default a GPU if there is one")
    add("--no-cache", action="store_true", help="neither read nor write the cache")


def run(arguments: Namespace) -> Outcome:
    from sgccca.io.own_rig import read_rig, read_rig_config
    from sgccca.reid import load_encoder
    from sgccca.reid.features import FeatureJob
    from sgccca.utils.files import protect_inputs

    config, output = read_rig_config(arguments.rig), arguments.output
    protect_inputs(output, _inputs(config, arguments.encoder))
    recording = read_rig(_by_picture_number(config), embeddings=False)
    encoder = load_encoder(arguments.encoder, arguments.size, arguments.normalisation)
    job = FeatureJob(
        recording, encoder, arguments.batch_size, arguments.device, not arguments.no_cache
    )
    job.write(output)
    return Outcome(
        {
            "output": str(output),
            "encoder": encoder.name,
            "size": encoder.size,
            "boxes": len(recording),
            "dimensions": job.dimensions,
            "cached": job.cached,
        },
        f"Wrote {len(recording):,} features of {job.dimensions} values to {output} "
        f"({encoder.name}; {job.cached:,} from the cache).",
    )


def _inputs(config: "RigConfig", spec: str) -> list[Path]:
    """The rig's own `embeddings` are not read here, and so may be written again."""
    from sgccca.utils.files import image_files

    images = [file for folder in config.images.values() for file in image_files(folder)]
    model = Path(spec.partition(":")[2]).expanduser()
    return [*replace(config, embeddings=None).inputs, *images, model]


def _by_picture_number(config: "RigConfig") -> "RigConfig":
    """Boxes that are matched by time find their pictures by each camera's own frame numbers."""
    from sgccca.io.own_rig import Detections

    if any("time" in head and "frame" not in head for head in Detections(config).heads):
        raise InputError(
            "its boxes have a time but no frame, so their pictures cannot be found",
            "add a column frame with each box's picture number, and set time_tolerance to keep "
            "matching by time",
            config.file,
        )
    return replace(config, time_tolerance=None)
