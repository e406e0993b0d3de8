"""Which refs a crawl covers, and which listings show them."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

HEADS, TAGS, CHANGES = "refs/heads", "refs/tags", "refs/changes"


class Coverage:
    def __init__(self, globs: Sequence[str]) -> None:
        self._globs = [
            full
            for glob in globs or ["*"]
            for full in (
                [glob] if glob.startswith("refs/") else [f"{HEADS}/{glob}", f"{TAGS}/{glob}"]
            )
        ]

    def __contains__(self, name: str) -> bool:
        # Reviews, of which there are millions, are never caught by a wide glob.
        review = name.startswith(f"{CHANGES}/")
        return any(
            fnmatchcase(name, glob) and (not review or glob.startswith(f"{CHANGES}/"))
            for glob in self._globs
        )

    def prefixes(self) -> list[str]:
        found = {_prefix(glob) for glob in self._globs}
        return sorted(p for p in found if not any(p.startswith(f"{wider}/") for wider in found))


def _prefix(glob: str) -> str:
    for namespace in (HEADS, TAGS):
        if glob.startswith(f"{namespace}/"):
            return namespace
    return re.sub(r"/[^/]*[*?\[].*", "", glob)
