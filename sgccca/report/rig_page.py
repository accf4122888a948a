"""The page for a rig: who is who, instant by instant."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sgccca.errors import InputError, Remarks, collected_remarks
from sgccca.io.own_rig import read_rig_config
from sgccca.pipeline.replay import WHOLE, Stretch
from sgccca.pipeline.review import answer_afresh, paths_of, read_with, tracks_of_run
from sgccca.pipeline.runner import Runner
from sgccca.pipeline.saved import saved_answers
from sgccca.report.page import write_page
from sgccca.report.viewer.view import view
from sgccca.site import Site, counted_people
from sgccca.utils.files import protect_inputs

_SUMMARY = "report.html"  # beside the viewer, in a folder of `sgccca run`


def write_rig_report(
    rig: Path,
    saved: Path | None,
    output: Path,
    method: str | None = None,
    checkpoint: Path | None = None,
    stretch: Stretch | None = None,
    earlier: Remarks | None = None,
    tracker: str | None = None,
) -> dict[str, Any]:
    """Show the `saved` answers; or those of the run that made the rig; or else track its boxes.

    The page lists its own warnings and notes, after the `earlier` ones that came with `saved`.
    Returns what was shown.
    """
    chosen = method or checkpoint or tracker
    if saved and chosen:
        raise InputError("holds predictions already", "leave it out to run a method", saved)
    with collected_remarks(earlier) as remarks, ExitStack() as stack:
        config = read_rig_config(rig)
        of_run = tracks_of_run(config)
        saved = saved or (None if chosen else of_run)
        inputs = [*config.inputs, *(read_with(saved) if saved else filter(None, [checkpoint]))]
        protect_inputs(output, inputs)
        if saved:
            source = f"from {saved.name}"
        else:
            runner, folder = Runner(method, checkpoint), stack.enter_context(TemporaryDirectory())
            saved, source = answer_afresh(config, runner, tracker, Path(folder))
        replay = stack.enter_context(saved_answers(config, saved))
        site = Site.of(config, replay.rig)
        counted = set(counted_people(paths_of(replay), site)["track"]) if replay.tracked else None
        shown = view(replay, site, stretch or WHOLE, counted=counted)
    if counted is not None:
        shown["summary"]["people"] = len(counted)
    is_beside = of_run and of_run.parent == output.resolve().parent and output.name != _SUMMARY
    write_page(
        output,
        "rig.html",
        inputs,
        title=of_run.parent.name if of_run else config.name,
        source=source,
        views=[shown],
        remarks=remarks,
        in_area=site.area is not None,
        summary_page=_SUMMARY if is_beside else None,
    )
    return {"output": str(output)} | shown["summary"]
