"""Pins, and the files that hold them. They are stored as JSON, which models/sql reads by name."""

from typing import Any

from msgspec import Struct

# Text in parts: each as the file has it, and the variable by which a parent may replace it.
Template = list[tuple[str, str | None]]


class Pin(Struct, omit_defaults=True, gc=False):
    source: str
    url: str | None = None
    revision: str | None = None  # an ID, a full tag name or a bare name; None if it pins nothing
    problem: str | None = None  # why it cannot be opened
    unfollowed: str | None = None  # its URL is a guess: this is said if that may not be asked
    label: str | None = None  # in place of a revision: it has moved only if this differs
    harmless: bool = False  # it is not meant to name a commit, so its problem is no failure
    floats: bool = False  # it may follow a branch, which moves though the file stays the same
    twin: bool = False  # another pin has the same commit, and the log lists that one
    submodule: bool = False  # `git submodule` would check it out too

    # Which of the dependency's own pins belong to the checkout: "none", "gitlinks", or those and
    # the pins of one source.
    nested: str = "none"
    file: str | None = None  # the file that they are in, if it is not that source's usual one
    handed: str | None = None  # a digest of the variables that are set only for it to read

    # These count where this repository is itself a dependency. ingest.pins_via applies them.
    unless: str | None = None  # a jsonpath predicate on the parent's variables, which turns it off
    address: Template | None = None  # URL@REVISION
    place: Template | None = None  # its path as written
    from_root: bool = False  # that path starts at the top of the checkout, not at this repository


class Variable(Struct, omit_defaults=True, gc=False):
    """What a repository hands to those that it opens: as text, and as a condition."""

    text: str | None = None
    holds: bool | None = None


class PinSet(Struct, omit_defaults=True):
    """All that one commit pins, by path."""

    pins: dict[str, Pin] = {}
    problems: dict[str, str] = {}  # by source: why a file could not be read whole
    files: dict[str, str] = {}  # by source: that file
    notice: str | None = None  # what people should know of the files that were not read
    variables: dict[str, Variable] = {}
    folder: str | None = None  # its own, where its paths are written from the folder above
    in_step: bool = False  # it declares that its gitlinks always equal its pins
    shape: str | None = None  # the same for sets that differ in their revisions alone
    # By a file that some parent names in place of the usual one; None if the commit lacks it.
    instead: "dict[str, PinSet | None]" = {}


class PinFile(Struct, omit_defaults=True):
    """One version of one file. It depends on the content alone, so it is kept by blob ID."""

    content: Any = None  # its format's record
    problem: str | None = None


class UnreadableError(ValueError):
    """Its message continues a sentence that starts with the file's name."""
