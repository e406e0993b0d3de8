"""The built-in formats. A new one is a module with a subclass of `Format`, and a line here."""

from typing import Any

from worker.formats.pins.bazel import Bazel
from worker.formats.pins.checkouts import Format
from worker.formats.pins.gclient import Gclient
from worker.formats.pins.gitmodules import Gitlinks
from worker.formats.pins.gomod import GoMod
from worker.formats.pins.manifests import Manifest

# They read in this order, and of two that pin one path the earlier wins.
FORMATS: tuple[Format[Any], ...] = (
    Gclient(),
    Gitlinks(),
    Manifest(),
    GoMod(),
    Bazel(),
)

# Files of the top folder that hold pins in a format that is not read.
UNREAD = (
    *("west.yml", "west.yaml", ".jiri_manifest", "jiri.lock", "*.repos", "*.rosinstall"),
    *("gitman.yml", ".gitman.yml"),
)
# These may too, so they are named where nothing else was found.
SUSPECTED = ("*.xml", "*manifest", "DEPS.*", "flake.lock", "known_good.json")
