"""What a commit pins. Each format is one module, and `registry.py` lists them."""

from worker.formats.pins.checkouts import Unread, Unwatched, Version
from worker.formats.pins.layouts import Change, Layout
from worker.formats.pins.reader import TOO_LARGE, Learnt, Reader, pin_file
from worker.formats.pins.records import Pin, PinFile, PinSet

__all__ = [
    "TOO_LARGE",
    "Change",
    "Layout",
    "Learnt",
    "Pin",
    "PinFile",
    "PinSet",
    "Reader",
    "Unread",
    "Unwatched",
    "Version",
    "pin_file",
]
