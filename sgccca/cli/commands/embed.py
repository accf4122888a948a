"""Write an appearance feature for each of a rig's boxes, from its videos or images.

The file has one row per detection, in table order; name it under `embeddings` in rig.yaml.
Features are cached, so a run that was interrupted goes on where it stopped.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sgccca.cli.output import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("rig", type=Path, metavar="RIG", help="a folder with rig.yaml")
    add(
        "--encoder",
        required=True,
        metavar="SPEC",
        help="colour, onnx:FILE, resnet50_fc256:FILE or hf:MODEL",
    )
    add("-o", "--output", required=True, type=Path, metavar="OUT.npy", help="the file to write")
    add("--size", nargs=2, type=int, metavar=("H", "W"), help="of a crop; by default the model's")
    add("--normalisation", metavar="KIND", help="imagenet, 0-1 or 0-255; by default the model's")
    add("--batch-size", type=int, default=32, metavar="N", help="crops at a time (default 32)")
    add("--device", help="cpu, cuda or cuda:N; by default a GPU if there is one")
    add("--no-cache", action="store_true", help="neither read nor write the cache")


def run(arguments: Namespace) -> Outcome:
    from sgccca.reid import load_encoder
    from sgccca.reid.features import FeatureJob, read_rig_to_embed

    output = arguments.output
    recording = read_rig_to_embed(arguments.rig, arguments.encoder, output)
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
