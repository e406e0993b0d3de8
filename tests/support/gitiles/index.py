"""The lists of a host's repositories."""

from collections.abc import Mapping
from urllib.parse import parse_qs, urlsplit

from .documents import json_answer, lines_answer
from .messages import Answer, Refusal, Request, wrong_format
from .source import Source


def repository_index(name: str, clone_base: str, as_json: bool) -> Answer:
    if not as_json:
        raise wrong_format()
    return json_answer(_description(name, clone_base))


def host_index(
    request: Request,
    sources: Mapping[str, Source],
    prefix: str,
    clone_base: str,
    as_json: bool,
    ignores_prefix: bool,
) -> Answer:
    """Under a prefix the keys are relative to it, while each `name` stays whole."""
    folder = f"{prefix}/" if prefix else ""
    names = sorted(name for name in sources if ignores_prefix or name.startswith(folder))
    if prefix and not names:
        raise Refusal(404, "REPOSITORY_NOT_FOUND")
    branches = parse_qs(urlsplit(request.target).query).get("b", [])
    listing = {_key(name, prefix): _description(name, clone_base) for name in names}
    if branches:
        for entry in listing.values():
            entry["branches"] = _tips(sources[entry["name"]], branches)
    if as_json:
        return json_answer(listing)
    return lines_answer(
        " ".join([*(entry["branches"].get(branch, "-" * 40) for branch in branches), key])
        for key, entry in listing.items()
    )


def _key(name: str, prefix: str) -> str:
    """It cuts one more character, whether or not that is a slash."""
    return name[len(prefix) + 1 :] if prefix and name.startswith(prefix) else name


def _description(name: str, clone_base: str) -> dict:
    return {"name": name, "clone_url": f"{clone_base}/{name}"}


def _tips(source: Source, branches: list[str]) -> dict[str, str]:
    refs = source.refs()
    names = {b: b if b.startswith("refs/") else f"refs/heads/{b}" for b in branches}
    return {branch: refs[name].value for branch, name in names.items() if name in refs}
