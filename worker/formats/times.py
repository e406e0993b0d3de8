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
_DATE = re.compile(
    r"[A-Z][a-z]{2} (\w{3}) ([ \d]\d) \+?(\d{4,10})(?: ([+-]\d\d[0-5]\d))?", re.ASCII
)
# Looking the clock up checks it and reads it at once, and is quicker than int().
_MINUTES = {f" {n // 60:02}:{n % 60:02}": n * 60 for n in range(24 * 60)}
_SECONDS = {f":{n:02}": n for n in range(60)}
_UNREADABLE = "a time is not like `Thu Apr 07 21:29:13 2022 -0400`"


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
