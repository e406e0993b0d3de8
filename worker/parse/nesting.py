"""Refuse JSON that would exhaust the stack or the memory, before it is decoded."""

from collections.abc import Iterator
from itertools import accumulate

from worker import limits
from worker.errors import TooLargeError

_CHUNK = 256 * 1024
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # +1 and -1, as signed bytes

# Gitiles spends 20 bytes or more on a value. Tiny ones take many times their size once decoded.
_BYTES_PER_VALUE = 12
_FREE_VALUES = 100_000


def check(json: memoryview) -> None:
    depth = values = 0
    for structure in _structure(json):
        steps = structure.translate(_STEPS, b",")
        depths = list(accumulate(memoryview(steps).cast("b"), initial=depth))
        if max(depths) > limits.JSON_DEPTH:
            raise TooLargeError(
                f"the JSON is nested more than {limits.JSON_DEPTH} levels deep, which no Gitiles"
                " document is; check that the target is a Gitiles URL or document"
            )
        depth = depths[-1]
        values += len(structure) - len(steps)
        if values > _FREE_VALUES + len(json) // _BYTES_PER_VALUE:
            raise TooLargeError(
                "the JSON holds more values than any Gitiles document of its size;"
                " check that the target is a Gitiles URL or document"
            )


def _structure(json: memoryview) -> Iterator[bytes]:
    """Yield the brackets and commas outside strings, a chunk at a time."""
    escape, in_string = b"", 0
    for start in range(0, len(json), _CHUNK):
        chunk = (escape + json[start : start + _CHUNK]).replace(b"\\\\", b"")
        escape = b"\\" if chunk.endswith(b"\\") else b""
        marks = chunk.replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
        # Dropping two adjacent quotes moves nothing into or out of a string.
        pieces = marks.replace(b'""', b"").split(b'"')
        yield b"".join(pieces[in_string::2])
        in_string = (in_string + len(pieces) - 1) % 2
