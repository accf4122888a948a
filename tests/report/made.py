"""Run folders whose every metric has a chosen value."""

import json

import numpy as np
import yaml

KEYS = ("ap", "acc", "cluster_acc", "ari", "group_f1")


def made_run(folder, value, seed=0, settings=(), extra=(), test=(), trained=True, **about):
    """`value` is one number or one for each block; `settings` has dotted keys of config.yaml."""
    per_block = np.broadcast_to(value, np.shape(value) or 8)
    values = dict.fromkeys(KEYS, float(per_block.mean()))
    run = {"method": "sgc", "setup": "sim", "protocol": "held_out", "features": "position"} | about
    labels = run.pop("labels", run["setup"])
    config = {"seed": seed, "output_dir": str(folder), "method": {}}
    config["training"] = {"optimizer": {"lr": 0.07} if trained else None}
    for key, setting in dict(settings).items():
        *sections, last = key.split(".")
        node = config
        for section in sections:
            node = node.setdefault(section, {})
        node[last] = setting
    metrics = {
        "run": run | {"seed": seed, "frames": {"test": 80}},
        "test": values | dict(test),
        "intervals": {},
    }
    sums = {key: [[float(block), 1.0] for block in per_block] for key in KEYS}
    blocks = {"data": labels, "values": values, "sums": sums, "above": None}
    folder.mkdir(parents=True)
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    for name, content in {"metrics": metrics | dict(extra), "blocks": blocks}.items():
        (folder / f"{name}.json").write_text(json.dumps({"format": 1} | content))
    return folder
