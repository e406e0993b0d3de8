"""What the text after `+/` or `+log/` names."""

import re
from dataclasses import dataclass

from .messages import not_found
from .source import Source

_ID = re.compile(r"[0-9a-fA-F]{4,40}")
_STEPS = re.compile(r"([^~^]+)((?:[~^][0-9]*)*)")
_REF_PREFIXES = ("", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/")


@dataclass(frozen=True)
class Selection:
    name: str  # the new side, as it was written
    new: str
    old: str | None
    is_range: bool
    path: str | None  # empty after a final slash, None without one


class Resolver:
    """Reads the refs once, so that one request sees one state of the repository."""

    def __init__(self, source: Source, refuse_old_ids: bool) -> None:
        self._source = source
        self._refuse_old_ids = refuse_old_ids
        self.refs = source.refs()

    def select(self, text: str) -> Selection:
        """Names and paths both hold slashes: the shortest start that resolves is the revision."""
        segments = text.split("/")
        for count in range(1, len(segments) + 1):
            path = "/".join(segments[count:]) if count < len(segments) else None
            if selection := self._selection("/".join(segments[:count]), path):
                return selection
        raise not_found()

    def commit(self, object_id: str) -> str:
        sha = self._source.peel(object_id)
        if self._source.node(sha) is None:
            raise not_found()
        return sha

    def start(self, text: str) -> str:
        """A full ID in `s=` is taken on trust."""
        if _ID.fullmatch(text) and (sha := self._expand(text)):
            return sha
        raise not_found()

    def _selection(self, text: str, path: str | None) -> Selection | None:
        if text.endswith("^!"):
            name = text.removesuffix("^!")
            new = self._resolve(name)
            return new and Selection(name, new, self._parent(self.commit(new), 1), True, path)
        old_name, dots, name = text.rpartition("..")
        new, old = self._resolve(name), self._resolve(old_name)
        if new is None or (dots and old is None):
            return None
        return Selection(name, new, old, bool(dots), path)

    def _resolve(self, text: str) -> str | None:
        if not (match := _STEPS.fullmatch(text)):
            return None
        sha = self._by_ref(match[1]) or self._by_id(match[1])
        for step, digits in re.findall(r"([~^])([0-9]*)", match[2]):
            sha = sha and self._step(self.commit(sha), step, int(digits or 1))
        return sha

    def _by_ref(self, name: str) -> str | None:
        found = (self.refs.get(prefix + name) for prefix in _REF_PREFIXES)
        return next((ref.value for ref in found if ref), None)

    def _by_id(self, text: str) -> str | None:
        sha = self._expand(text) if _ID.fullmatch(text) else None
        if sha is None:
            return None
        if sha in self._source.tips(self.refs):
            return sha
        return sha if not self._refuse_old_ids and self._source.reaches(self.refs, sha) else None

    def _expand(self, text: str) -> str | None:
        text = text.lower()
        if len(text) == 40:
            return text
        matches = [sha for sha in self._source.commits() if sha.startswith(text)]
        return matches[0] if len(matches) == 1 else None

    def _step(self, sha: str, step: str, number: int) -> str | None:
        if step == "^":
            return self._parent(sha, number) if number else sha
        while sha and number:
            sha, number = self._parent(sha, 1), number - 1
        return sha

    def _parent(self, sha: str, number: int) -> str | None:
        parents = self._source.node(sha).parents
        return parents[number - 1] if number <= len(parents) else None
