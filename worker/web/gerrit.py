"""What a Gerrit event says: which refs of which project may have moved."""

from typing import Annotated

from msgspec import Meta, Struct
from starlette.exceptions import HTTPException

from worker import limits
from worker.control.events import Dropped, Ignored, Push
from worker.jobs.crawl.listings import CHANGES, HEADS
from worker.web.bodies import decode

_WANTED = "one event as JSON, as Gerrit's webhooks plugin does"
_Name = Annotated[str, Meta(min_length=1, max_length=limits.REPOSITORY_CHARACTERS)]


# The IDs in an event are never read: it may be late, repeated or wrong, and the host knows better.
class _Event(Struct):
    type: str


class _RefUpdate(Struct, rename="camel"):
    project: _Name
    ref_name: _Name


class _RefUpdated(Struct, rename="camel"):
    ref_update: _RefUpdate


class _BatchRefUpdated(Struct, rename="camel"):
    ref_updates: list[_RefUpdate]


class _Change(Struct):
    project: _Name
    branch: _Name


class _ChangeMerged(Struct):
    change: _Change


def read(body: bytes) -> Push | Dropped | Ignored:
    match decode(body, _Event, _WANTED).type:
        case "ref-updated":
            return _push([decode(body, _RefUpdated, _WANTED).ref_update])
        case "batch-ref-updated":
            return _push(decode(body, _BatchRefUpdated, _WANTED).ref_updates)
        case "change-merged":
            change = decode(body, _ChangeMerged, _WANTED).change
            return _push([_RefUpdate(change.project, change.branch)])
        case "dropped-output":
            return Dropped()
    return Ignored("Events of this type move no ref.")


def _push(updates: list[_RefUpdate]) -> Push | Ignored:
    projects = {update.project.removesuffix(".git") for update in updates}
    if len(projects) > 1:
        raise HTTPException(400, "The batch names several projects. Send one event for each.")
    names = (_full_name(update.ref_name) for update in updates)
    if refs := frozenset(name for name in names if not name.startswith(f"{CHANGES}/")):
        return Push(projects.pop(), refs)
    return Ignored(f"It moves no ref outside {CHANGES}/.")


def _full_name(ref: str) -> str:
    """A change's branch is given short, and so is a pushed branch by older Gerrits."""
    return ref if ref.startswith("refs/") else f"{HEADS}/{ref}"
