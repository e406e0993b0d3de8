"""The file: gzip of a first line, a header in JSON, an SQL script with COPY blocks, and an end."""

import msgspec

START = b"-- gitiles-ingest backup, format 1\n"
END = b"-- the end of the backup\n"
END_OF_ROWS = b"\\.\n"


class Header(msgspec.Struct):
    revision: str
    # All of them by name, since some are made on request, or by the database's owner.
    indexes: dict[str, str] = {}
    # Which database it was taken from, and how far its feed had come. Version 1.1 wrote neither.
    database: str = ""
    cursor: int = 0
