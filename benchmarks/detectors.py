"""The default detector and its peers with random weights, which take as long as the real ones.

    python -m benchmarks.detectors [--device cuda] [NAME ...]

For each it gives the network's time, and the whole of `detect` from a 1080p file to boxes.
"""

from pathlib import Path
from typing import Any

import torch
import transformers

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
    network = transformers.AutoModelForObjectDetection.from_config(_config(name))
    network.save_pretrained(folder)
    if name == "DETR":
        transformers.DetrImageProcessorPil().save_pretrained(folder)
    else:
        transformers.RTDetrImageProcessorPil().save_pretrained(folder)
    return f"hf:{folder}"


def _config(name: str) -> Any:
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
