"""The area, zones, lines and plan of the source and of `--like` reach the run's rig.

They are no part of the first step's inputs, so that changing one detects nothing again.
"""

from dataclasses import replace

from sgccca.detect.sources import named_rig
from sgccca.errors import InputError, counted
from sgccca.io.own_rig import RigConfig
from sgccca.workflow.like import earlier_rig, settled
from sgccca.workflow.step import SITE, Inputs, Result, Step, rig_part


class Layout(Step):
    """Only a key that has changed where it comes from is copied, so edits of the others stay."""

    name = "layout"
    on_rig = True

    def inputs(self) -> Inputs | None:
        self._earlier, self._source = earlier_rig(self.run), named_rig(self.run.sources)
        given = [rig for rig in (self._earlier, self._source) if rig and _has_any(rig)]
        self._before = (self.run.journal.result_of(self.name) or {}).get("copied", {})
        if not (given or self._before):
            return None
        return Inputs([rig_part(rig, only=SITE) for rig in given], software=False)

    def is_done(self, key: str) -> bool:
        """A clash is refused here, before the journal forgets what was copied."""
        if not (done := super().is_done(key)):
            self._new = self._updated(self.run.config())
        return done

    def work(self) -> Result:
        new, copied = self._new
        if rig_part(new, only=SITE) != rig_part(self.run.config(), only=SITE):
            self.run.rewrite(new)
        return {"zones": list(new.zones), "lines": list(new.lines), "copied": copied}

    def summary(self, result: Result) -> str:
        return f"{counted(len(result['zones']), 'zone')}, {counted(len(result['lines']), 'line')}"

    def _updated(self, config: RigConfig) -> tuple[RigConfig, dict[str, str]]:
        given, copied = self._given(config), {}
        is_edited = not self.run.journal.is_replaceable(self.run.rig_file)
        for key in SITE:
            here, copied[key] = (rig_part(rig, only=[key]) for rig in (config, given))
            before = self._before.get(key)
            if copied[key] == before or not (before or getattr(given, key)):
                continue
            if is_edited and getattr(config, key) and here not in (before, copied[key]):
                origin = (self._source or self._earlier or config).file
                cause = f"its key {key} has been edited, and so has that of {origin}"
                raise InputError(cause, "delete the one that should not count", config.file)
            config = replace(config, **{key: getattr(given, key)})
        return config, copied

    def _given(self, config: RigConfig) -> RigConfig:
        """The source's own count over the earlier rig's."""
        given = replace(config, area=None, zones={}, lines={}, plan=None)
        earlier = self._earlier and settled(self._earlier, self.run.path)
        for rig in filter(None, (earlier, self._source)):
            given = replace(
                given,
                area=rig.area or given.area,
                zones={**given.zones, **rig.zones},
                lines={**given.lines, **rig.lines},
                plan=rig.plan or given.plan,
            )
        return given


def _has_any(rig: RigConfig) -> bool:
    return any(getattr(rig, key) for key in SITE)
