"""A commit's trees and files."""

import re
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import urljoin

from .documents import base64_answer, json_answer
from .messages import Answer, not_found, wrong_type
from .objects import GITLINK, SYMLINK, TREE, Entry, Objects, decode
from .patches import quoted
from .source import Source


def show_path(
    source: Source, sha: str, where: dict[str, str], url: str, as_json: bool, recursive: bool
) -> Answer:
    """`url` is the repository's own, against which a submodule's may be relative."""
    objects = source.objects()
    root = objects.root(sha)
    entry = find(objects, root, where["path"])
    if not as_json:
        headers = {"X-Gitiles-Object-Type": entry.kind, "X-Gitiles-Path-Mode": f"{entry.mode:06o}"}
        return replace(base64_answer(_content(objects, entry, recursive)), headers=headers)
    if entry.mode == TREE:
        return json_answer({"id": entry.id, "entries": _rows(objects, entry.id, recursive)})
    if entry.mode == SYMLINK:
        raise wrong_type()
    if entry.mode == GITLINK:
        remote = _submodule_url(objects, root, where["path"], url)
        link = {"repo": where["repo"], "url": remote, "revision": entry.id, "path": where["path"]}
        return json_answer({name: value for name, value in link.items() if value})
    return json_answer({"id": entry.id, **where})


def find(objects: Objects, root: str, path: str) -> Entry:
    entry = Entry(TREE, root)
    for name in filter(None, path.encode().split(b"/")):
        if entry.mode != TREE or name not in objects.tree(entry.id):
            raise not_found()
        entry = objects.tree(entry.id)[name]
    return entry


def _content(objects: Objects, entry: Entry, recursive: bool) -> bytes:
    if entry.mode == GITLINK:
        return entry.id.encode()
    if entry.mode != TREE:
        return objects.blob(entry.id)
    return "".join(
        f"{row['mode']:06o} {row['type']} {row['id']}\t{quoted(row['name'])}\n"
        for row in _rows(objects, entry.id, recursive)
    ).encode()


def _rows(objects: Objects, tree: str, recursive: bool) -> list[dict]:
    listed = objects.files(tree) if recursive else objects.tree(tree).items()
    return [
        {"mode": entry.mode, "type": entry.kind, "id": entry.id, "name": decode(name)}
        for name, entry in listed
    ]


def _submodule_url(objects: Objects, root: str, path: str, own_url: str) -> str | None:
    listing = objects.tree(root).get(b".gitmodules")
    modules = _sections(decode(objects.blob(listing.id))) if listing else ()
    url = next((module.get("url") for module in modules if module.get("path") == path), None)
    return urljoin(f"{own_url}/", url) if url and url.startswith(("./", "../")) else url


def _sections(config: str) -> Iterator[dict[str, str]]:
    for section in config.split("[submodule ")[1:]:
        yield dict(re.findall(r"(\w+) *= *(.*)", section))
