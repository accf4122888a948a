"""From paths to answers: stays, crossings, occupancy, the heat map and the summary."""

from contextlib import ExitStack

import numpy as np
import pandas as pd

from sgccca.errors import collected_remarks, counted
from sgccca.io.tables import table_writer
from sgccca.pipeline.overview import Overview
from sgccca.report.heatmap import heat_maps, write_heatmap
from sgccca.report.limits import limits_of
from sgccca.report.summary import write_summary
from sgccca.site import Site, tables
from sgccca.site.answers import PATH_COLUMNS, Answers, remark_on_layout
from sgccca.workflow.step import Inputs, Result, Step, rig_part

_ROWS_AT_A_TIME = 250_000


class Count(Step):
    name = "count"
    outputs = {
        "report.html": "the answers; open this in a browser",
        "heatmap.png": "where people spent their time",
        "stays.csv": "each stay in a zone",
        "crossings.csv": "each crossing of a line",
        "occupancy.csv": "how many were there, second by second",
    }

    def inputs(self) -> Inputs:
        run = self.run
        self._paths, self._people = run.path / "trajectories.csv", run.path / "people.csv"
        return Inputs((rig_part(run.config()), run.said), [self._paths, self._people])

    def work(self) -> Result:
        run, (page, picture, *_) = self.run, self.files
        with collected_remarks(run.remarks) as remarks:
            overview = Overview.of(run.config(), run.path)
            site = Site.of(overview.config, overview.sample.rig)
            remark_on_layout(site)
        with pd.read_csv(self._paths, usecols=PATH_COLUMNS, chunksize=_ROWS_AT_A_TIME) as paths:
            answers = Answers.of(site, paths, pd.read_csv(self._people)["track"])
        recorded = overview.recorded(answers.moments, "boxes_from" not in run.results["detect"])
        self._write_tables(answers, overview, tables.whole_seconds(recorded))
        write_heatmap(picture, maps := heat_maps(answers, overview.sample.rig))
        limits = limits_of(answers, overview, recorded, run.results["check"])
        write_summary(page, answers, overview, recorded, maps, limits, remarks)
        return _totals(answers)

    def summary(self, result: Result) -> str:
        stays = sum(zone["stays"] for zone in result["zones"].values())
        crossings = sum(sum(line.values()) for line in result["lines"].values())
        if not (result["zones"] or result["lines"]):
            return f"{counted(result['visits'], 'visit')}; the rig has no zones or lines"
        found = (
            counted(result["visits"], "visit"),
            counted(stays, "stay"),
            counted(crossings, "crossing"),
        )
        return ", ".join(found)

    def _write_tables(self, answers: Answers, overview: Overview, times: np.ndarray) -> None:
        def dated(table: pd.DataFrame, *columns: str) -> pd.DataFrame:
            return overview.wall.twinned(table, *columns) if overview.wall else table

        zones, inputs = list(answers.site.zones), overview.config.inputs
        with ExitStack() as stack:
            writers = [stack.enter_context(table_writer(file, inputs)) for file in self.files[2:]]
            stays, crossings, occupancy = writers
            stays(dated(answers.zone_stays, "start", "end"))
            crossings(dated(answers.crossings, "time"))
            for part in np.array_split(times, len(times) * (len(zones) + 1) // _ROWS_AT_A_TIME + 1):
                occupancy(dated(tables.occupancy(answers.stays, zones, part), "time"))
            for writer in writers:
                writer.finish()


def _totals(answers: Answers) -> Result:
    zones = {name: answers.stays[answers.stays["zone"] == name] for name in answers.site.zones}
    crossings = answers.crossings
    ways = {name: crossings["direction"][crossings["line"] == name] for name in answers.site.lines}
    return {
        "visits": len(answers.visits),
        "zones": {
            name: {
                "people": own["track"].nunique(),
                "stays": len(own),
                "seconds": round(float(own["seconds"].sum()), 3),
            }
            for name, own in zones.items()
        },
        "lines": {
            name: {"forward": int((own > 0).sum()), "back": int((own < 0).sum())}
            for name, own in ways.items()
        },
    }
