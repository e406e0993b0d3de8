"""Times as Gitiles prints them, and exact ones from a host that hides its offsets and its zone."""

import re
from collections.abc import Iterable, Sequence
from datetime import date
from functools import lru_cache

from msgspec.structs import replace

from worker.errors import GarbledError
from worker.records import Commit, Person

DAY = 86_400

# The range of timestamptz: 4714-11-24 BC to the end of 294276.
_EARLIEST, _LATEST = -210_866_803_200, 9_224_318_015_999

_DAYS_IN_400_YEARS = 146_097
_EPOCH = date(1970, 1, 1).toordinal()
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_DATE = re.compile(
    r"[A-Z][a-z]{2} (\w{3}) ([ \d]\d) \+?(\d{4,10})(?: ([+-]\d\d[0-5]\d))?", re.ASCII
)
# Looking the clock up checks it and reads it at once, and is quicker than int().
_MINUTES = {f" {n // 60:02}:{n % 60:02}": n * 60 for n in range(24 * 60)}
_SECONDS = {f":{n:02}": n for n in range(60)}
_UNREADABLE = "a time is not like `Thu Apr 07 21:29:13 2022 -0400`"


# Quotes inside a string are escaped, so a message cannot pass for this.
_FIRST_TIME = re.compile(rb'"time"\s*+:\s*+"([^"]{0,64})"')

_YEAR = 31_556_952  # the calendar's mean, in seconds
# 12 January and 13 July: the middles of Europe's winter time and summer time.
_SEASONS = (11 * DAY, 193 * DAY)


def storable(seconds: int) -> int | None:
    return seconds if _EARLIEST <= seconds <= _LATEST else None


def read_time(text: str) -> tuple[int | None, int | None]:
    """Return the seconds since 1970 and the offset. A time with no offset is read as UTC."""
    clock, second = _MINUTES.get(text[10:16]), _SECONDS.get(text[16:19])
    if clock is None or second is None:
        raise ValueError(_UNREADABLE)
    midnight, offset = _midnight(text[:10] + text[19:])
    return storable(midnight + clock + second), offset


@lru_cache(maxsize=4096)
def _midnight(text: str) -> tuple[int, int | None]:
    match = _DATE.fullmatch(text)
    if match is None:
        raise ValueError(_UNREADABLE)
    month, day, year, zone = match.groups()
    # `date` ends at 9999, but the calendar repeats every 400 years.
    cycles, year_of_cycle = divmod(int(year) - 2000, 400)
    try:
        ordinal = date(2000 + year_of_cycle, _MONTHS.index(month) + 1, int(day)).toordinal()
    except ValueError:
        raise ValueError(_UNREADABLE) from None
    seconds = (ordinal - _EPOCH + cycles * _DAYS_IN_400_YEARS) * DAY
    if zone is None:
        return seconds, None
    offset = (int(zone[1:3]) * 60 + int(zone[3:])) * (-1 if zone[0] == "-" else 1)
    return seconds - offset * 60, offset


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


def utc_witnesses(
    commits: Sequence[Commit], raws: Iterable[Commit]
) -> dict[int, tuple[str, int]] | None:
    """For January and July, a probed commit and its time. None if any probe is not UTC."""
    shown, found = {commit.sha: commit for commit in commits}, {}
    for raw in raws:
        if raw.sha not in shown or not _shows_utc(shown[raw.sha], raw):
            return None
        for person in (raw.author, raw.committer):
            if person and person.time is not None and 0 <= person.time < 2**32:
                month = date.fromordinal(_EPOCH + person.time // DAY).month
                found[month] = raw.sha, person.time
    return {month: found[month] for month in (1, 7) if month in found}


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
