"""What the stages hand each other through the staging table."""

import io
import zlib

import msgspec
import zstandard

from worker import limits
from worker.errors import GarbledError, TooLargeError
from worker.records import Commit, PatchedFile, Record, Walk

_GZIP = zlib.MAX_WBITS | 16
_PIECE = 16 * 1024  # inflates to 16 MiB at most


class Body(Record):
    """An answer, compressed as it came."""

    data: bytes
    gzipped: bool
    limit: int = limits.BODY_BYTES

    def head(self, size: int) -> bytes:
        return self._inflate(size)[0]

    def read(self) -> bytes:
        data, whole = self._inflate(self.limit + 1)
        if len(data) > self.limit:
            raise too_large(self.limit)
        if not whole:
            raise GarbledError("The compressed answer is cut off. Try again.")
        return data

    def _inflate(self, most: int) -> tuple[bytes, bool]:
        if not self.gzipped:
            return self.data[:most], True
        # In pieces, since zlib would hold all of its output twice.
        inflater, output = zlib.decompressobj(_GZIP), io.BytesIO()
        try:
            for start in range(0, len(self.data), _PIECE):
                if inflater.eof or (room := most - output.tell()) <= 0:
                    break
                output.write(inflater.decompress(self.data[start : start + _PIECE], room))
        except zlib.error:
            raise GarbledError("The answer says it is gzip, but is not. Try again.") from None
        return output.getvalue(), inflater.eof


class Fetched(Record):
    """From fetch to parse."""

    main: Body | None = None
    raws: list[Body] = []
    listings: list[tuple[str, Body]] = []  # refs, each with its prefix


class Parsed(Record):
    """From parse to store."""

    commits: list[Commit] = []
    problems: list[str] = []
    walk: Walk | None = None
    refs: dict[str, str | None] = {}
    head: str | None = None
    names: list[str] = []
    patch: list[PatchedFile] | None = None


def too_large(limit: int) -> TooLargeError:
    return TooLargeError(
        f"The answer is larger than the limit of {limit // limits.MIB} MiB. "
        "Check that the URL names what you meant; docs/limits.md lists the limits."
    )


def compressed(data: bytes) -> Body:
    return Body(zlib.compress(data, 1, _GZIP), gzipped=True)


def pack_fetched(fetched: Fetched) -> bytes:
    return msgspec.msgpack.encode(fetched)


def unpack_fetched(data: bytes) -> Fetched:
    return msgspec.msgpack.decode(data, type=Fetched)


def pack_parsed(parsed: Parsed) -> bytes:
    return zstandard.compress(msgspec.msgpack.encode(parsed), 1)


def unpack_parsed(data: bytes) -> Parsed:
    return msgspec.msgpack.decode(zstandard.decompress(data), type=Parsed)
