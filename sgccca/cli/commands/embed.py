"""Write an appearance feature for each of a rig's boxes, from its videos or images.

The file is float32 with one row for each box, in the table's order; name it under `embeddings` in
rig.yaml. Behind the array, where numpy.load does not look, is a key of each box. Features are
cached for 64 frames of a camera at a time, so an interrupted run goes on, and an edit costs little.

A box is widened to whole pixels, clipped and resized bilinearly, in the picture as a player shows
it. Before any encoding, it is an error if the footage is too short or not of the rig's size, or if
over 5% of a camera's boxes lie outside its picture. Weights load strictly, and no code in a file is
run.

colour gives the median Lab colour and coarse histograms of eight stripes of a box's middle.

onnx:FILE has one floating-point input, at the file's size or else 256x128, and its first output is
the feature. It gets ImageNet's normalisation, unless it subtracts that mean itself, as FastReID's
exports do. One that scales its input in another way needs --normalisation.

resnet50_fc256:FILE takes resnet50_market_cuhk_duke.tar-232, from the trained_models.zip that the
README of vpulab/GNN-CCA links, at 128x64.

hf:MODEL gives a model's pooled output for the whole box, at 128x64 rounded to whole patches, or at
the size that the model insists on.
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
