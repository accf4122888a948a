"""The default detector and its peers with random weights, which take as long as the real ones.

    python -m benchmarks.detectors [--device cuda] [--batch-size N] [--seconds S] [NAME ...]

Each detects in every picture of a 1080p file, and the boxes' colours are taken. Random weights find
nobody, so eight boxes are added. Times are by the clock, and leave out loading and a warm-up. What
happens outside the network overlaps with it, so the share is the time for which the network waits.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import numpy as np
import torch
import transformers

from benchmarks.footage import joined_video
from benchmarks.staged import eight_people, full_hd_clips
from sgccca.detect.hub import HubDetector
from sgccca.detect.job import detect_rig
from sgccca.detect.options import DetectOptions
from sgccca.detect.sources import open_sources
from sgccca.report.text import markdown_table

_COCO = {"id2label": {n: f"class {n}" if n else "person" for n in range(80)}}
_HGNET_B0 = {
    "stem_channels": [3, 16, 16],
    "hidden_sizes": [128, 256, 512, 1024],
    "stage_in_channels": [16, 64, 256, 512],
    "stage_mid_channels": [16, 32, 64, 128],
    "stage_out_channels": [64, 256, 512, 1024],
    "stage_num_blocks": [1, 1, 2, 1],
    "stage_numb_of_layers": [3, 3, 3, 3],
    "use_learnable_affine_block": True,
}
NAMES = ("D-FINE-S", "D-FINE-N", "RT-DETRv2-S", "DETR")


def random_detector(name: str, folder: Path) -> str:
    """Save one of `NAMES` in the hub's layout, and return its spec."""
    torch.manual_seed(0)
    network = transformers.AutoModelForObjectDetection.from_config(config_of(name))
    network.save_pretrained(folder)
    if name == "DETR":
        transformers.DetrImageProcessorPil().save_pretrained(folder)
    else:
        transformers.RTDetrImageProcessorPil().save_pretrained(folder)
    return f"hf:{folder}"


class _Timed(HubDetector):
    def __init__(self, spec: str, device: str | None) -> None:
        super().__init__(spec.removeprefix("hf:"), device)
        self.in_network = 0.0
        self.network.register_forward_pre_hook(lambda *_: self._mark(-1))
        self.network.register_forward_hook(lambda *_: self._mark(1))

    def find(self, prepared: Any, size: tuple[int, int]) -> list[np.ndarray]:
        found = super().find(prepared, size)
        return list(map(np.vstack, zip(found, eight_people(found), strict=True)))

    def _mark(self, sign: int) -> None:
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
        self.in_network += sign * time.perf_counter()


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.detectors")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}")
    parser.add_argument("--device")
    parser.add_argument("--batch-size", type=int, default=DetectOptions.batch_size)
    parser.add_argument("--seconds", type=int, default=10, help="of footage for each detector")
    parser.add_argument("--every", type=int, default=1, help="for a slow processor")
    arguments, rows = parser.parse_args(), []
    options = DetectOptions(every=arguments.every, batch_size=arguments.batch_size, cache=False)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        clip = full_hd_clips(folder)[1]
        video = joined_video(folder / "long.mp4", [clip] * max(arguments.seconds // 2, 1))
        for name in arguments.names or NAMES:
            detector = _Timed(random_detector(name, folder / name), arguments.device)
            with mock.patch("sgccca.detect.job.load_detector", return_value=detector):
                for source in (clip, video):  # the first is the warm-up
                    detector.in_network, start = 0.0, time.perf_counter()
                    sources, colours = open_sources([source]), folder / "colours.npy"
                    count = detect_rig(sources, folder / "rig", options, colours)["examined"]
                    seconds = time.perf_counter() - start
            parameters = sum(weight.numel() for weight in detector.network.parameters())
            figures = f"{1e3 * detector.in_network / count:.1f} ms", f"{count / seconds:.1f}"
            outside = f"{1 - detector.in_network / seconds:.0%}"
            rows.append([name, f"{parameters / 1e6:.1f} M", *figures, outside])
    headings = ["Detector", "Parameters", "Network", "Pictures a second", "Outside the network"]
    print(markdown_table(headings, rows))


def config_of(name: str) -> Any:
    t: Any = transformers
    dfine = {"decoder_layers": 3, **_COCO}
    match name:
        case "D-FINE-S":
            return t.DFineConfig(
                backbone_config=t.HGNetV2Config(**_HGNET_B0, out_indices=[2, 3, 4]),
                encoder_in_channels=[256, 512, 1024],
                decoder_n_points=[3, 6, 3],
                hidden_expansion=0.5,
                depth_mult=0.34,
                **dfine,
            )
        case "D-FINE-N":
            return t.DFineConfig(
                backbone_config=t.HGNetV2Config(**_HGNET_B0, out_indices=[3, 4]),
                encoder_in_channels=[512, 1024],
                feat_strides=[16, 32],
                num_feature_levels=2,
                encode_proj_layers=[1],
                decoder_in_channels=[128, 128],
                decoder_n_points=[6, 6],
                hidden_expansion=0.34,
                depth_mult=0.5,
                **dict.fromkeys(["d_model", "encoder_hidden_dim"], 128),
                **dict.fromkeys(["encoder_ffn_dim", "decoder_ffn_dim"], 512),
                **dfine,
            )
        case "RT-DETRv2-S":
            resnet18 = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]}
            return t.RTDetrV2Config(
                backbone_config=t.RTDetrResNetConfig(
                    **resnet18, layer_type="basic", out_indices=[2, 3, 4]
                ),
                encoder_in_channels=[128, 256, 512],
                hidden_expansion=0.5,
                decoder_layers=3,
                **_COCO,
            )
    return t.DetrConfig(backbone_config=t.ResNetConfig(out_indices=[4]), **_COCO)


if __name__ == "__main__":
    main()
