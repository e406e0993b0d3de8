"""The geometry of the status page's bar chart, in percent of its width and height."""

import math
from dataclasses import dataclass
from datetime import datetime

from worker.query.health.commits import Arrivals

_GAP = 0.22  # of a bar's slot
_LEAST_HEIGHT = 1.5  # so that one push still shows beside a backfill
_TIME_LABELS = 6


@dataclass(frozen=True)
class Bar:
    x: float
    height: float
    start: datetime
    commits: int


@dataclass(frozen=True)
class Plot:
    bars: list[Bar]
    bar_width: float
    top: int
    times: list[tuple[float, datetime]]
    minutes_per_bar: int
    seconds: int
    total: int


def draw(arrivals: Arrivals) -> Plot:
    buckets, seconds = arrivals.buckets, int(arrivals.step.total_seconds())
    slot, top = 100 / len(buckets), _round_up(max(commits for _, commits in buckets))
    label_seconds = seconds * len(buckets) // _TIME_LABELS
    return Plot(
        bars=[
            Bar(slot * (n + _GAP / 2), max(100 * commits / top, _LEAST_HEIGHT), start, commits)
            for n, (start, commits) in enumerate(buckets)
            if commits
        ],
        bar_width=slot * (1 - _GAP),
        top=top,
        times=[
            (slot * (n + 0.5), start)
            for n, (start, _) in enumerate(buckets)
            if start.timestamp() % label_seconds == 0
        ],
        minutes_per_bar=seconds // 60,
        seconds=seconds * len(buckets),
        total=sum(commits for _, commits in buckets),
    )


def _round_up(peak: int) -> int:
    """To a round number whose half is whole."""
    if peak <= 10:
        return 10
    power: int = 10 ** int(math.log10(peak))
    return next(power * n for n in (1, 2, 3, 4, 6, 8, 10) if power * n >= peak)
