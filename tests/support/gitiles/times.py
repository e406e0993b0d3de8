"""Times as Gitiles prints them."""

import calendar
import time
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo

from .messages import corrupt

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_JAVA_LIMIT = 2**63 // 1000
_DATETIME_RANGE = (-62_000_000_000, 253_402_000_000)


def format_time(seconds: int, offset: int, zone: str | None) -> str:
    if abs(seconds) > _JAVA_LIMIT:
        raise corrupt()
    if zone:
        return _wall_clock(seconds + _zone_offset(seconds, zone))
    if abs(offset) > 18 * 60:
        offset = 0
    return f"{_wall_clock(seconds + offset * 60)} {format_offset(offset)}"


def parse_time(text: str) -> tuple[int, int]:
    _, month, day, clock, year, zone = text.split()
    fields = (year, _MONTHS.index(month) + 1, day, *clock.split(":"))
    offset = parse_offset(zone)
    return calendar.timegm(tuple(map(int, fields))) - offset * 60, offset


@cache
def format_offset(minutes: int) -> str:
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}{abs(minutes) % 60:02}"


@cache
def parse_offset(text: str) -> int:
    hours, minutes = divmod(abs(int(text)), 100)
    return (hours * 60 + minutes) * (-1 if text.startswith("-") else 1)


def _wall_clock(seconds: int) -> str:
    weekday, month, day, clock, year = time.asctime(time.gmtime(seconds)).split()
    return f"{weekday} {month} {day.zfill(2)} {clock} {year}"


def _zone_offset(seconds: int, zone: str) -> int:
    nearest = min(max(seconds, _DATETIME_RANGE[0]), _DATETIME_RANGE[1])
    return int(datetime.fromtimestamp(nearest, ZoneInfo(zone)).utcoffset().total_seconds())
