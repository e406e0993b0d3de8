"""Exact times from a host that prints no offsets and does not name its zone."""

import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from worker.errors import GarbledError
from worker.formats.times import DAY, read_time
from worker.records import Commit, Person

# Quotes inside a string are escaped, so a message cannot pass for this.
_FIRST_TIME = re.compile(rb'"time"\s*+:\s*+"([^"]{0,64})"')

_YEAR = 31_556_952  # the calendar's mean, in seconds
# 12 January and 13 July: the middles of Europe's winter time and summer time.
_SEASONS = (11 * DAY, 193 * DAY)


def shows_offsets(head: bytes) -> bool:
    """Whether the first whole time in the start of a document has an offset; True with none."""
    match = _FIRST_TIME.search(head)
    try:
        return match is None or read_time(match[1].decode())[1] is not None
    except ValueError:
        return True


def with_exact_times(commit: Commit, raw: Commit) -> Commit:
    if raw.sha != commit.sha:
        raise GarbledError(
            f"the raw form of commit {commit.sha} hashes to another ID, so it is cut off or"
            " altered; fetch it again"
        )
    return replace(
        commit,
        author=_timed(commit.author, raw.author),
        committer=_timed(commit.committer, raw.committer),
        times_exact=True,
    )


def zone_probes(commits: Iterable[Commit]) -> list[str]:
    """At most two IDs whose raw commits show whether the page's times are UTC."""
    times = [
        (person.time, commit.sha)
        for commit in commits
        if not commit.times_exact
        for person in (commit.author, commit.committer)
        if person is not None and person.time is not None
    ]
    if not times:
        return []
    return list(dict.fromkeys(_nearest(times, season) for season in _SEASONS))


def settle_zone(commits: Sequence[Commit], raws: Iterable[Commit]) -> list[Commit]:
    """Give the probed commits their raw times, and trust the others if all probes show UTC."""
    probes = {raw.sha: raw for raw in raws}
    agreeing = {c.sha for c in commits if c.sha in probes and _shows_utc(c, probes[c.sha])}
    utc = bool(probes) and agreeing == probes.keys()
    return [
        with_exact_times(commit, probes[commit.sha])
        if commit.sha in probes
        else replace(commit, times_exact=commit.times_exact or utc)
        for commit in commits
    ]


def _timed(person: Person | None, raw: Person | None) -> Person | None:
    if person is None or raw is None:
        return person
    return replace(person, time=raw.time, offset=raw.offset)


def _nearest(times: list[tuple[int, str]], season: int) -> str:
    def distance(item: tuple[int, str]) -> int:
        past = (item[0] - season) % _YEAR
        return min(past, _YEAR - past)

    return min(times, key=distance)[1]


def _shows_utc(commit: Commit, raw: Commit) -> bool:
    agreements = [
        exact is not None and shown.time == exact.time
        for shown, exact in ((commit.author, raw.author), (commit.committer, raw.committer))
        if shown is not None and shown.time is not None and shown.offset is None
    ]
    return bool(agreements) and all(agreements)
