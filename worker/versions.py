"""Refs as versions: v1.9 comes before v1.10-rc1, and that before v1.10."""

import re

_PREVIEW = re.compile(
    r"(?<=[0-9])[-._~]?(?:alpha|beta|rc|pre(?:view)?|dev|[ab](?=[0-9]+$))(?![a-z])"
)
_NUMBER = re.compile(r"[0-9]+")


def order(ref: str) -> str:
    """A key to sort by. A number is led by its length, and a preview by less than an end."""
    marked = _PREVIEW.sub(lambda found: "\x01" + found[0].lstrip("-._~"), ref.lower())
    return _NUMBER.sub(_led_by_length, marked) + "\x02" + ref


def _led_by_length(found: re.Match[str]) -> str:
    digits = found[0].lstrip("0")
    return f"\x03{len(digits):04}{digits}"


def series(ref: str) -> str:
    """What stands before its first number, such as refs/tags/gopls/v."""
    return _NUMBER.split(ref, maxsplit=1)[0]


def is_preview(ref: str) -> bool:
    return _PREVIEW.search(ref.lower()) is not None


def short_name(ref: str) -> str:
    return re.sub("^refs/(?:heads|tags)/", "", ref)
