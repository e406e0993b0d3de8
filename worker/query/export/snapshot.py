"""Writes the files of one snapshot. None of them appears until all are whole."""

import os
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

import msgspec

from worker.db.connection import Database, Transaction
from worker.errors import PermanentError, UsageError
from worker.query import feed, repositories
from worker.query.export import views
from worker.query.export.views import Scope, View
from worker.query.reading import reading

FORMATS = ("parquet", "jsonl")
MANIFEST = "export.json"

Writer = Callable[[Transaction, View, Scope, BinaryIO], int]

_WORK_MEM = "SET LOCAL work_mem = '64MB'"


@dataclass(frozen=True)
class Manifest:
    """What an export holds: the feed up to `cursor`, and so many rows of each view."""

    format: str
    repository: str | None
    after: int | None
    cursor: int
    rows: dict[str, int]


def writer(format_: str) -> Writer:
    if format_ == "jsonl":
        return views.write_jsonl
    write: Writer = parquet().write
    return write


def parquet() -> ModuleType:
    """That module, which needs an optional library."""
    if not find_spec("pyarrow"):
        raise UsageError(
            "Parquet needs pyarrow. Run `pip install pyarrow`, or in a checkout "
            "`scripts/setup parquet`; or use --format jsonl."
        )
    return import_module(f"{__package__}.parquet")


def export(
    database: Database,
    folder: Path,
    format_: str,
    *,
    repository: str | None = None,
    after: int | None = None,
    only: Collection[str] = (),
    on_view: Callable[[str, int], None] = lambda name, rows: None,
) -> Manifest:
    write = writer(format_)
    with reading(database) as tx:
        tx.lift_time_limits()
        tx.run(_WORK_MEM)
        cursor, chosen = feed.last_cursor(tx), _chosen(views.listing(tx), only)
        if after is not None and after > cursor:
            raise UsageError(
                f"The feed ends at {cursor}, so {after} is no cursor of this database. "
                "Give the one that the last export printed."
            )
        url = None if repository is None else repositories.stored_url(tx, repository)
        scope = Scope(url, after)
        manifest = Manifest(format_, scope.repository, after, cursor, {})
        with _all_or_nothing(folder) as unfinished:
            for view in chosen:
                with _durable(unfinished / f"{view.name}.{format_}") as file:
                    manifest.rows[view.name] = write(tx, view, scope, file)
                on_view(view.name, manifest.rows[view.name])
            with _durable(unfinished / MANIFEST) as file:
                file.write(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    return manifest


def _chosen(found: list[View], only: Collection[str]) -> list[View]:
    wanted = {name.strip().lower().removeprefix("git.") for name in only}
    if unknown := wanted - {view.name for view in found}:
        names = ", ".join(view.name for view in found)
        raise UsageError(f"There is no view {min(unknown)}. Choose from: {names}.")
    return [view for view in found if view.name in wanted or not wanted]


@contextmanager
def _all_or_nothing(folder: Path) -> Iterator[Path]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as scratch:
            _refuse_to_replace(folder)
            yield Path(scratch)
            _refuse_to_replace(folder)
            for path in sorted(Path(scratch).iterdir(), key=lambda path: path.name == MANIFEST):
                path.rename(folder / path.name)
    except OSError as error:
        raise PermanentError(
            f"Cannot export to {folder}: {error.strerror or error}. "
            "Choose a folder that you can write to, on a disk with room."
        ) from None


def _refuse_to_replace(folder: Path) -> None:
    """A second export there would replace the first, or be read as a part of it."""
    for path in folder.iterdir():
        if path.name == MANIFEST or path.suffix[1:] in FORMATS:
            raise UsageError(
                f"{folder} already holds {path.name}. Give each export a folder of its own."
            )


@contextmanager
def _durable(path: Path) -> Iterator[BinaryIO]:
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
