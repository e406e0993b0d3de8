"""Log pages put together from parts that were rendered and deflated beforehand.

Deflate streams that end on a byte and refer to nothing before them can be joined into one. A
single entry compresses badly, so the parts are blocks of neighbours, and only the entries at a
page's ragged edges are deflated on request.
"""

import pickle
import struct
import sys
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import accumulate, groupby
from pathlib import Path
from typing import NamedTuple

from isal import isal_zlib

from . import documents
from .messages import Refusal
from .source import Source
from .walk import Page

BLOCK = 16
_BATCH = 256 * BLOCK
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_LAST_DEFLATE_BLOCK = b"\x03\0"


class _Block(NamedTuple):
    plain: bytes
    deflated: bytes
    bounds: Sequence[int]


class _Part(NamedTuple):
    plain: bytes
    deflated: bytes | None = None


class Prerendered:
    def __init__(self, source: Source, zone: str | None) -> None:
        self.zone = zone
        self._source = source
        self._shas: list[str] = []
        self._blocks: dict[bool, list[_Block]] = {True: [], False: []}
        self._render_all()
        self._positions = {sha: position for position, sha in enumerate(self._shas)}
        source.warm_up()

    def page(self, page: Page, with_files: bool, gzip: bool) -> bytes:
        """The body of a page that is not empty."""
        shas = list(page.shas)
        opening = documents.LOG_OPENING + self._entry(shas[0], with_files)[1:]
        parts = [_Part(opening), *self._parts(shas, with_files), _Part(documents.log_closing(page))]
        return _gzip(parts) if gzip else b"".join(part.plain for part in parts)

    def _parts(self, shas: list[str], with_files: bool) -> Iterator[_Part]:
        at = 1
        while at < len(shas):
            position = self._positions.get(shas[at], -1)
            members = self._shas[position : position + BLOCK] if position % BLOCK == 0 else None
            if members and shas[at : at + len(members)] == members:
                block = self._blocks[with_files][position // BLOCK]
                yield _Part(block.plain, block.deflated)
                at += len(members)
            else:
                yield _Part(self._entry(shas[at], with_files))
                at += 1

    def _entry(self, sha: str, with_files: bool) -> bytes:
        if sha not in self._positions:  # pushed since, or corrupt
            return documents.log_entry(self._source, sha, self.zone, with_files)
        number, place = divmod(self._positions[sha], BLOCK)
        block = self._blocks[with_files][number]
        return block.plain[block.bounds[place] : block.bounds[place + 1]]

    def _render_all(self) -> None:
        with _quick_thread_switches(), ThreadPoolExecutor(2) as pool:
            pending = []
            for entries in self._batches():
                pending.append(pool.submit(_both_kinds, entries))
                if len(pending) > 4:
                    pending[-5].result()  # bounds the rendered text that waits
            for done in pending:
                for with_files, blocks in done.result().items():
                    self._blocks[with_files] += blocks

    def _batches(self) -> Iterator[list[bytes]]:
        entries = []
        for sha in self._source.commits():
            try:
                entries.append(documents.log_entry(self._source, sha, self.zone, with_files=True))
            except Refusal:
                continue
            self._shas.append(sha)
            if len(entries) == _BATCH:
                yield entries
                entries = []
        yield entries


class _PackedBlock(NamedTuple):
    deflated: bytes
    bounds: Sequence[int]

    @property
    def plain(self) -> bytes:
        return zlib.decompressobj(wbits=-15).decompress(self.deflated)


class Packed(Prerendered):
    """For millions of commits: it holds only the deflated blocks, and keeps them in a file."""

    def __init__(self, source: Source, zone: str | None, folder: Path) -> None:
        self._file = folder / f"{source.commits()[0]}-{zone}.pickle"
        super().__init__(source, zone)

    def _render_all(self) -> None:
        if not self._file.exists():
            blocks = {True: [], False: []}
            for entries in self._batches():
                for with_files, some in _both_kinds(entries).items():
                    blocks[with_files] += (_PackedBlock(b.deflated, b.bounds) for b in some)
            with (draft := self._file.with_suffix(".new")).open("wb") as file:
                pickle.dump(blocks, file)
            draft.rename(self._file)
        with self._file.open("rb") as file:
            self._shas, self._blocks = list(self._source.commits()), pickle.load(file)


@contextmanager
def _quick_thread_switches() -> Iterator[None]:
    """Deflating overlaps rendering only if a thread back from zlib soon gets its turn."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(0.0001)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


def _both_kinds(entries: list[bytes]) -> dict[bool, list[_Block]]:
    return {True: _blocks(entries), False: _blocks(list(map(documents.without_files, entries)))}


def _blocks(entries: list[bytes]) -> list[_Block]:
    return [_block(entries[at : at + BLOCK]) for at in range(0, len(entries), BLOCK)]


def _block(entries: list[bytes]) -> _Block:
    plain = b"".join(entries)
    return _Block(plain, _deflate(plain), tuple(accumulate(map(len, entries), initial=0)))


def _deflate(data: bytes) -> bytes:
    stream = zlib.compressobj(1, wbits=-15)
    return stream.compress(data) + stream.flush(zlib.Z_SYNC_FLUSH)


def _gzip(parts: list[_Part]) -> bytes:
    pieces, checksum, size = [_GZIP_HEADER], 0, 0
    for ready, run in groupby(parts, key=lambda part: part.deflated is not None):
        if ready:
            pieces += (part.deflated for part in run)
        else:
            pieces.append(_deflate(b"".join(part.plain for part in run)))
    for part in parts:
        checksum, size = isal_zlib.crc32(part.plain, checksum), size + len(part.plain)
    return b"".join([*pieces, _LAST_DEFLATE_BLOCK, struct.pack("<II", checksum, size % 2**32)])
