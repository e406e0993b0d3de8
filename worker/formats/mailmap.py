"""Git's mailmap, read as Git reads it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from worker import limits
from worker.errors import GarbledError
from worker.formats.bodies import from_base64
from worker.formats.values import blob_id, decode_text, without_nul
from worker.records import MailmapEntry

_LINE = re.compile(r"([^<]*+)<([^>]++)>(?:([^<]*+)<([^>]*+)>)?")
_BLANK = " \t\r\n"


@dataclass
class Mailmap:
    entries: list[MailmapEntry] = field(default_factory=list)
    ignored: list[int] = field(default_factory=list)  # the numbers of lines that are no entry


def read(lines: Iterable[str]) -> Mailmap:
    mailmap = Mailmap()
    for number, line in enumerate(lines, 1):
        if line.startswith("#"):
            continue
        if entry := _entry(without_nul(line)):
            mailmap.entries.append(entry)
        elif line.strip() and not line.lstrip().startswith("#"):
            mailmap.ignored.append(number)
    return mailmap


def from_host(body: bytes, expected_id: str) -> list[MailmapEntry]:
    """A line that is not UTF-8 is decoded as the host decodes such a name in a commit."""
    data = from_base64(body)
    if blob_id(data) != expected_id:
        raise GarbledError("The file does not hash to its ID: it is cut off. Try again.")
    return read(map(decode_text, data.split(b"\n"))).entries


def _entry(line: str) -> MailmapEntry | None:
    if not (parts := _LINE.match(line)):
        return None
    name, email = parts[1].strip(_BLANK) or None, parts[2]
    if parts[4] is None:
        entry = MailmapEntry(email, None, name, None)
    else:
        entry = MailmapEntry(parts[4], parts[3].strip(_BLANK) or None, name, email)
    return entry if len(entry.old_email) <= limits.ADDRESS_CHARACTERS else None
