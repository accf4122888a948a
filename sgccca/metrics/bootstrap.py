"""Confidence intervals by the block bootstrap, which resamples runs of neighbouring scenes."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from scipy.special import ndtr, stdtrit
from torch import Tensor

from sgccca.errors import InputError, require_between
from sgccca.metrics.evaluation import Evaluation
from sgccca.metrics.names import LOWER_IS_BETTER
from sgccca.metrics.ranking import counts_above, ranking_from_counts, true_scores
from sgccca.metrics.tracking import TrackingCounts, tracking_metrics
from sgccca.utils.segments import segment_sum

CONFIDENCE = 0.95
MOST_BLOCKS = 1000
FEWEST_BLOCKS = 3  # for an interval
ROUNDING = 1e-12  # a smaller difference counts as none
NOT_TESTED = "not tested"  # the verdict on a difference that has no interval
_RESAMPLES = 2000
_DEFAULT_BLOCKS = 20
_LEVELS = 400  # of the precision-recall curve, at equal steps of recall


@dataclass(frozen=True, eq=False)
class Blocks:
    """A split's metrics, and the sums that each of its G blocks adds to them."""

    data: str  # the fingerprint of the scenes and their labels
    values: dict[str, float | None]
    sums: dict[str, Tensor]  # [G, 2] numerator and denominator
    above: Tensor | None  # [G, K + 1, 2] as `counts_above` gives them
    tracks: Tensor | None = None  # `TrackingCounts.cells`, in blocks of their own

    @classmethod
    def of(cls, evaluation: Evaluation, count: int | None = None) -> Self:
        """By default, the root of the number of scenes makes as many blocks, up to 20."""
        scenes = evaluation.truth.num_scenes
        count = max(min(round(scenes**0.5), _DEFAULT_BLOCKS), 1) if count is None else count
        require_between("the number of blocks", count, 1, MOST_BLOCKS)
        count = min(count, max(scenes, 1))
        block = torch.arange(scenes) * count // max(scenes, 1)
        sums = {key: segment_sum(parts, block, count) for key, parts in evaluation.ratios.items()}
        above = None
        if evaluation.scores is not None and len(true := true_scores(evaluation.scores)):
            levels = true[torch.arange(_LEVELS) * len(true) // _LEVELS].unique_consecutive()
            above = counts_above(evaluation.scores, levels, block)
        return cls(evaluation.truth.fingerprint, evaluation.values, sums, above)

    def with_tracks(self, counts: TrackingCounts) -> Self:
        """With the tracking family too."""
        cells = torch.from_numpy(counts.cells)
        used = cells.any(2).any(0).index_fill(0, torch.tensor(0), True)
        tracks = cells[:, used].round(decimals=3) if counts.true else None
        return replace(self, values=self.values | counts.values, tracks=tracks)

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        sums = {k: torch.tensor(v, dtype=torch.float64) for k, v in content["sums"].items()}
        above = None if content["above"] is None else torch.tensor(content["above"])
        values = {k: None if v is None else float(v) for k, v in content["values"].items()}
        tracks = torch.tensor(content["tracks"]).double() if content.get("tracks") else None
        return cls(str(content["data"]), values, sums, above, tracks)

    def to_json(self) -> dict[str, Any]:
        return {
            "data": self.data,
            "values": self.values,
            "sums": {key: sums.tolist() for key, sums in self.sums.items()},
            "above": None if self.above is None else self.above.tolist(),
            "tracks": None if self.tracks is None else self.tracks.tolist(),
        }

    def __len__(self) -> int:
        return len(self.sums.get("acc", () if self.tracks is None else self.tracks))

    @cached_property
    def resampled(self) -> dict[str, Tensor]:
        """[R] each defined metric on the resamples, which are the same for any G blocks."""
        weight = _times_drawn(len(self), seed=0)
        found = {key: torch.div(*(weight @ sums).T) for key, sums in self.sums.items()}
        if self.above is not None:
            coarse = ranking_from_counts(self.above.sum(0))
            draws = ranking_from_counts(torch.tensordot(weight, self.above.double(), 1))
            for key, draw in draws.items():  # shifted by what the coarse curve misses
                found[key] = (draw + (self.values[key] or 0) - coarse[key]).clamp(0, 1)
        if self.tracks is not None:
            found |= _resampled_tracks(self.tracks)
        return {k: found[k] for k, value in self.values.items() if k in found and value is not None}

    def intervals(self) -> dict[str, list[float] | None]:
        """[low, high] for each defined metric; None if there are too few blocks."""
        return {key: _interval(draws, len(self)) for key, draws in self.resampled.items()}


def paired_difference(
    first: Blocks, second: Blocks, keys: Collection[str] | None = None
) -> dict[str, dict[str, Any]]:
    """Second minus first, per metric, with an interval from the same resamples of both.

    The `verdict` is "better" or "worse" if the interval leaves out 0, else "unclear". Without an
    interval it is "not tested".
    """
    if first.data != second.data:
        cause = "the runs were not tested on the same scenes and labels"
        raise InputError(cause, "compare runs of one setup and protocol")
    if len(first) != len(second):
        cause = f"the runs cut their test frames into {len(first)} and {len(second)} blocks"
        raise InputError(cause, "evaluate both with the same callbacks.intervals.blocks")
    differences = {}
    for key, draws in first.resampled.items():
        if key not in second.resampled or (keys is not None and key not in keys):
            continue
        before, after = first.values[key] or 0, second.values[key] or 0  # defined, if resampled
        interval = _interval(second.resampled[key] - draws, len(first))
        verdict = "unclear" if interval else NOT_TESTED
        if interval and (interval[0] > ROUNDING or interval[1] < -ROUNDING):
            verdict = "better" if (interval[0] > 0) != (key in LOWER_IS_BETTER) else "worse"
        differences[key] = {"difference": after - before, "interval": interval, "verdict": verdict}
    return differences


def _times_drawn(count: int, seed: int) -> Tensor:
    """[R, count] how often each resample draws each of `count` things."""
    generator = torch.Generator().manual_seed(seed)
    drawn = torch.randint(max(count, 1), (_RESAMPLES, count), generator=generator)
    return torch.zeros(drawn.shape).scatter_add_(1, drawn, torch.ones(drawn.shape)).double()


def _resampled_tracks(cells: Tensor) -> dict[str, Tensor]:
    """Draws both blocks and people (Owen's pigeonhole bootstrap, 2007), with the matches fixed.

    Blocks alone would not do: a wrong identity lasts as long as its person stays.
    """
    blocks, people = _times_drawn(len(cells), seed=0), _times_drawn(cells.shape[1] - 1, seed=1)
    people = torch.nn.functional.pad(people, (1, 0), value=1)  # false detections are nobody's
    counts = torch.einsum("rp,rpk->rk", people, torch.tensordot(blocks, cells, 1))
    draws = tracking_metrics(counts.numpy())
    return {
        key: torch.from_numpy(draw).nan_to_num(torch.nan, *[torch.nan] * 2)
        for key, draw in draws.items()
    }


def _interval(draws: Tensor, blocks: int) -> list[float] | None:
    """Percentiles, moved outwards as Student's t would have them, since blocks are few."""
    if blocks < FEWEST_BLOCKS or draws.isnan().all():
        return None
    quantile = (blocks / (blocks - 1)) ** 0.5 * stdtrit(blocks - 1, (1 + CONFIDENCE) / 2)
    tail = float(ndtr(-quantile))
    return draws.nanquantile(draws.new_tensor([tail, 1 - tail])).tolist()
