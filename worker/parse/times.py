"""Times as Gitiles prints them: `Thu Apr 07 21:29:13 2022 -0400`, the offset being optional."""

import re
from datetime import date
from functools import lru_cache

DAY = 86_400

# The range of timestamptz: 4714-11-24 BC to the end of 294276.
_EARLIEST, _LATEST = -210_866_803_200, 9_224_318_015_999

_DAYS_IN_400_YEARS = 146_097
_EPOCH = date(1970, 1, 1).toordinal()
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_TIME = re.compile(
    r"[A-Z][a-z]{2} ([A-Z][a-z]{2} [ \d]?\d) ([01]\d|2[0-3]):([0-5]\d):([0-5]\d)"
    r" \+?(\d{4,10})(?: ([+-]\d\d[0-5]\d))?",
    re.ASCII,
)
_TWO_DIGITS = {f"{number:02}": number for number in range(60)}  # quicker than int()
_UNREADABLE = "a time is not like `Thu Apr 07 21:29:13 2022 -0400`"


def storable(seconds: int) -> int | None:
    return seconds if _EARLIEST <= seconds <= _LATEST else None


def read_time(text: str) -> tuple[int | None, int | None]:
    """Return the seconds since 1970 and the offset. A time with no offset is read as UTC."""
    match = _TIME.fullmatch(text)
    if match is None:
        raise ValueError(_UNREADABLE)
    day, hour, minute, second, year, zone = match.groups()
    midnight, offset = _midnight(day, year, zone)
    clock = _TWO_DIGITS[hour] * 3600 + _TWO_DIGITS[minute] * 60 + _TWO_DIGITS[second]
    return storable(midnight + clock), offset


@lru_cache(maxsize=4096)
def _midnight(day: str, year: str, zone: str | None) -> tuple[int, int | None]:
    # `date` ends at 9999, but the calendar repeats every 400 years.
    cycles, year_of_cycle = divmod(int(year) - 2000, 400)
    try:
        ordinal = date(2000 + year_of_cycle, _MONTHS.index(day[:3]) + 1, int(day[4:])).toordinal()
    except ValueError:
        raise ValueError(_UNREADABLE) from None
    seconds = (ordinal - _EPOCH + cycles * _DAYS_IN_400_YEARS) * DAY
    if zone is None:
        return seconds, None
    offset = (int(zone[1:3]) * 60 + int(zone[3:])) * (-1 if zone[0] == "-" else 1)
    return seconds - offset * 60, offset
