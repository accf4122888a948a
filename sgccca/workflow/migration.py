"""Run folders that version 0.2 made. It kept the steps beside the rig, and under other keys."""

from collections.abc import Sequence
from dataclasses import make_dataclass
from pathlib import Path

from sgccca.detect.sources import Sources
from sgccca.io.own_rig import RigConfig
from sgccca.utils.files import read_bytes
from sgccca.utils.journal import RECOVERED, Journal, step_key
from sgccca.workflow.folder import RunFolder
from sgccca.workflow.step import files_read

_OLD = "0.2:"  # before a key of that version
_DETECTOR = "hf:facebook/detr-resnet-50"  # its default


def migrate_journal(run: RunFolder) -> None:
    """Move the steps that made the rig into its journal. The quick ones are done again."""
    old, journal = Journal(run.path), run.journal
    if not (detected := old.result_of("detect")):
        return
    if old.key_of("calibrate"):
        journal.set_owner(run.rig_file, RECOVERED)
    for step in ("embed", "calibrate", "detect"):
        if result := old.result_of(step):
            remarks = {"warnings": result.get("problems", []), "notes": []}
            if step == "detect" and "cameras" in result:
                result["examined"] = sum(own["pictures"] for own in result["cameras"].values())
            journal.remember(step, f"{_OLD}{old.key_of(step)}", result | remarks)
    # It did not record whether another command replaced the table, so its length must tell.
    is_edited = not (journal.is_replaceable(run.rig_file) and journal.is_replaceable(run.table))
    rows = read_bytes(run.table).count(b"\n") - 1 if run.table.exists() else None
    if is_edited or ("boxes" in detected and rows == detected["boxes"]):
        journal.remember("table", journal.written(run.table))
    old.forget_steps()


def was_detected_by_0_2(
    stored: str | None,
    run: RunFolder,
    rig: RigConfig,
    footage: Sources | None,
    model: Sequence[Path],
) -> bool:
    """Whether that version would have given this command the `stored` key, with its defaults."""
    if not (stored and stored.startswith(_OLD)):
        return False
    now = run.options.detect
    given = [path for path in rig.inputs if path not in rig.footage_files]
    files = [*(file for path in given for file in files_read(path)), *model]
    settings: object = rig.file.resolve(), now.fps
    if footage:
        every = now.every or 1
        options = {"detector": now.detector or _DETECTOR, "every": every}
        options |= {name: getattr(now, name) for name in ("fps", "min_score", "size", "label")}
        options |= {"batch_size": 1, "device": None, "cache": True}
        pictures = [
            (camera.name, camera.path.resolve(), camera.digest(footage.numbers(camera, every)))
            for camera in footage.cameras
        ]
        settings = make_dataclass("DetectOptions", options)(**options), pictures
    return stored == _OLD + step_key((settings, run.rig.resolve(), run.options.max_offset), files)
