"""A commit's trees and files."""

import re
from collections.abc import Iterator

from .documents import base64_answer, json_answer
from .messages import Answer, not_found, wrong_type
from .objects import GITLINK, SYMLINK, TREE, Entry, Objects, decode
from .source import Source


def show_path(
    source: Source, sha: str, where: dict[str, str], as_json: bool, recursive: bool
) -> Answer:
    objects = source.objects()
    root = objects.root(sha)
    entry = _find(objects, root, where["path"])
    if entry.mode == TREE:
        return _tree(objects, entry.id, as_json, recursive)
    if not as_json:
        return base64_answer(entry.id.encode() if entry.mode == GITLINK else objects.blob(entry.id))
    if entry.mode == SYMLINK:
        raise wrong_type()
    if entry.mode == GITLINK:
        url = _submodule_url(objects, root, where["path"])
        link = {"repo": where["repo"], "url": url, "revision": entry.id, "path": where["path"]}
        return json_answer(link)
    return json_answer({"id": entry.id, **where})


def _find(objects: Objects, root: str, path: str) -> Entry:
    entry = Entry(TREE, root)
    for name in filter(None, path.encode().split(b"/")):
        if entry.mode != TREE or name not in objects.tree(entry.id):
            raise not_found()
        entry = objects.tree(entry.id)[name]
    return entry


def _tree(objects: Objects, tree: str, as_json: bool, recursive: bool) -> Answer:
    listed = objects.files(tree) if recursive else objects.tree(tree).items()
    rows = [
        {"mode": entry.mode, "type": entry.kind, "id": entry.id, "name": decode(name)}
        for name, entry in listed
    ]
    if as_json:
        return json_answer({"id": tree, "entries": rows})
    lines = ("{mode:06o} {type} {id}\t{name}\n".format_map(row) for row in rows)
    return base64_answer("".join(lines).encode())


def _submodule_url(objects: Objects, root: str, path: str) -> str | None:
    config = decode(objects.blob(_find(objects, root, ".gitmodules").id))
    return next((module.get("url") for module in _sections(config) if module["path"] == path), None)


def _sections(config: str) -> Iterator[dict[str, str]]:
    for section in config.split("[submodule ")[1:]:
        yield dict(re.findall(r"(\w+) *= *(.*)", section))
