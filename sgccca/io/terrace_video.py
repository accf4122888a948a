"""`Terrace-3fps`: EPFL's Terrace as a rig with videos and OSNet features."""

from pathlib import Path

from sgccca.errors import InputError
from sgccca.io.own_rig import read_rig
from sgccca.recording import Recording


def terrace_video(root: Path) -> Recording:
    """The 577 frames in which two cameras see one person."""
    folder = Path(root) / "Terrace-3fps"
    if not folder.is_dir():
        raise InputError(
            "is missing, and has no public address to download it from",
            "set data.root to a folder that has it, or use setup=rig data.rig=DIR on your own rig",
            folder,
        )
    return read_rig(folder, labelled=True).with_shared_people()
