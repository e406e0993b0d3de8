"""The geometry of a bar chart of commits over time, in percent of its width and height."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, timedelta

from worker.query.health.commits import Arrivals

_GAP = 0.22  # of a bar's slot
_LEAST_HEIGHT = 1.5  # so that one push still shows beside a backfill
_LABELS = 6
_LEAST_DAYS, _MOST_BARS = 30, 110

# For each length of a bar: the first day of the bar that holds a day, its name, and its label.
_UNITS: dict[str, tuple[Callable[[date], date], str, str]] = {
    "day": (lambda day: day, "%d %b %Y", "%d %b"),
    "week": (lambda day: day - timedelta(day.weekday()), "The week of %d %b %Y", "%b %Y"),
    "month": (lambda day: day.replace(day=1), "%b %Y", "%b %Y"),
    "quarter": (lambda day: date(day.year, (day.month - 1) // 3 * 3 + 1, 1), "From %b %Y", "%Y"),
}


@dataclass(frozen=True)
class Bar:
    x: float
    height: float
    name: str
    commits: int


@dataclass(frozen=True)
class Plot:
    bars: list[Bar]
    bar_width: float
    top: int
    labels: list[tuple[float, str]]
    unit: str
    total: int


def of_arrivals(arrivals: Arrivals) -> Plot:
    buckets, seconds = arrivals.buckets, int(arrivals.step.total_seconds())
    label_seconds = seconds * len(buckets) // _LABELS
    return _draw(
        [(f"{start:%H:%M} UTC", commits) for start, commits in buckets],
        {
            n: f"{start:%H:%M}"
            for n, (start, _) in enumerate(buckets)
            if start.timestamp() % label_seconds == 0
        },
        "minute" if seconds == 60 else f"{seconds // 60} minutes",
    )


def of_days(days: Mapping[date, int]) -> Plot:
    """By the shortest unit that gives few enough bars, or else the longest."""
    last = max(days)
    span = [last - timedelta(n) for n in range(max((last - min(days)).days + 1, _LEAST_DAYS))]
    fitting = (
        unit for unit, (floor, *_) in _UNITS.items() if len({*map(floor, span)}) <= _MOST_BARS
    )
    unit = next(fitting, "quarter")
    floor, name, label = _UNITS[unit]
    totals: Counter[date] = Counter()
    for day in reversed(span):
        totals[floor(day)] += days.get(day, 0)
    starts, apart = list(totals), math.ceil(len(totals) / _LABELS)
    labelled = range(apart // 2, len(starts) - 1, apart)
    if unit == "quarter":  # a year's number stands under its first quarter
        first = next(n for n, start in enumerate(starts) if start.month == 1)
        labelled = range(first, len(starts), 4 * math.ceil(apart / 4))
    return _draw(
        [(start.strftime(name), commits) for start, commits in totals.items()],
        {n: starts[n].strftime(label) for n in labelled},
        unit,
    )


def _draw(buckets: list[tuple[str, int]], labels: dict[int, str], unit: str) -> Plot:
    slot, top = 100 / len(buckets), _round_up(max(commits for _, commits in buckets))
    return Plot(
        bars=[
            Bar(slot * (n + _GAP / 2), max(100 * commits / top, _LEAST_HEIGHT), name, commits)
            for n, (name, commits) in enumerate(buckets)
            if commits
        ],
        bar_width=slot * (1 - _GAP),
        top=top,
        labels=[(slot * (n + 0.5), label) for n, label in labels.items()],
        unit=unit,
        total=sum(commits for _, commits in buckets),
    )


def _round_up(peak: int) -> int:
    """To a round number whose half is whole."""
    if peak <= 10:
        return 10
    power: int = 10 ** int(math.log10(peak))
    return next(power * n for n in (1, 2, 3, 4, 6, 8, 10) if power * n >= peak)
