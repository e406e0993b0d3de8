"""What a commit pins: gitlinks, a gclient DEPS file, and a repo manifest."""

from worker.formats.pins.files import TOO_LARGE, pin_file
from worker.formats.pins.layouts import Change, Layout, tree
from worker.formats.pins.merging import Unread, Version, pin_set, versions
from worker.formats.pins.records import Pin, PinFile, PinSet

__all__ = [
    "TOO_LARGE",
    "Change",
    "Layout",
    "Pin",
    "PinFile",
    "PinSet",
    "Unread",
    "Version",
    "pin_file",
    "pin_set",
    "tree",
    "versions",
]
