"""Pins, and the files that hold them. They are stored as JSON, which models/sql reads by name."""

from typing import Literal

from msgspec import Struct

GITMODULES, DEPS, MANIFEST = ".gitmodules", "DEPS", "default.xml"

Source = Literal["gitlink", "DEPS", "manifest"]
# Which of a dependency's own dependencies belong to the checkout.
Nested = Literal["all", "gitlinks", "none"]


class Pin(Struct, omit_defaults=True, gc=False):
    source: Source
    url: str | None = None
    revision: str | None = None  # an ID or refs/tags/NAME; None if it pins nothing
    problem: str | None = None  # why there is no revision
    nested: Nested = "none"
    submodule: bool = False  # `git submodule` would check it out too
    rooted: bool = False  # its path starts at the top of the checkout, not at its parent


class PinSet(Struct, omit_defaults=True):
    """All that one commit pins, by path, and why any file could not be read whole."""

    pins: dict[str, Pin] = {}
    problems: dict[Source, str] = {}


class Element(Struct, array_like=True, gc=False):
    """A manifest's element. `parent` is the place of the project that it lies in."""

    tag: str
    attributes: dict[str, str]
    parent: int | None = None


class PinFile(Struct, omit_defaults=True):
    """One version of one file. It depends on the content alone, so it is kept by blob ID."""

    urls: dict[str, str] = {}  # .gitmodules, by path
    pins: dict[str, Pin] = {}  # DEPS
    recursed: list[str] = []  # DEPS: the paths whose own dependencies count
    gitlinks_rule: bool = False  # DEPS, if it leaves its Git dependencies to the submodules
    elements: list[Element] = []  # a manifest
    link: str | None = None  # a symbolic link's target
    problem: str | None = None


class UnreadableError(ValueError):
    """Its message continues a sentence that starts with the file's name."""
