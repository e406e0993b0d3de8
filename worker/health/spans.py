"""Lengths of time, as short as a table needs them."""

_UNITS = (("years", 31_557_600), ("days", 86400), ("h", 3600), ("min", 60))


def span(seconds: float) -> str:
    for unit, length in _UNITS:
        if seconds >= 2 * length:
            return f"{seconds // length:,.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"
