"""A host's web pages: reading GitHub's and GitLab's addresses, and making any host's."""

import re
from collections.abc import Container
from typing import Literal, NamedTuple
from urllib.parse import quote

from models import sites
from worker.targets.pasted import Refusal
from worker.targets.repositories import host_of, is_on_gerrit
from worker.targets.revisions import is_id

View = Literal["commit", "range", "log", "file"]

_ADDRESSES: dict[str, dict[View, str]] = {
    "Gitiles": {"commit": "+/{0}", "range": "+log/{0}", "log": "+log/{0}", "file": "+/{0}/{1}"},
    "GitHub": {
        "commit": "commit/{0}",
        "range": "compare/{2}",
        "log": "commits/{0}",
        "file": "blob/{0}/{1}",
    },
}
_ADDRESSES["GitLab"] = {view: f"-/{path}" for view, path in _ADDRESSES["GitHub"].items()}

# GitLab's groups nest, and so it marks where a project's path ends. Other forges have two levels.
_GITLAB_PAGE = re.compile(r"(/.+?)/-(?:/(.*))?")
_FORGE_PAGE = re.compile(r"(/[^/]+/[^/]+)/(.*)")
# On a host of unknown make, only what no repository is likely to be called.
_PLAINLY_A_PAGE = re.compile(r"(/.+?)/(commits?/[0-9a-fA-F]{7,40}(?:\.\w+)?|compare/.+\.\..+)")
_OF_A_REVIEW = re.compile(r"pulls?/[0-9]+/(?:commits|changes)/(?=[0-9a-fA-F]{7,40}$)")
_OF_A_COMMIT, _OF_A_REF = ("commit", "blob", "blame", "raw"), ("commits", "tree")
_AS_TEXT = re.compile(r"\.(?:patch|diff)$")


class Link(NamedTuple):
    site: str
    url: str


def is_forge(url: str) -> bool:
    """Whether its host is one that is known to serve Git, and not Gitiles."""
    return host_of(url) in sites.FORGES and not is_on_gerrit(url)


def link(
    repository: str, view: View, revision: str, path: str = "", no_gitiles: Container[str] = ()
) -> Link | None:
    """None if the host has no pages that we know. A range's revision is OLD..NEW."""
    host = host_of(repository)
    site = {"github": "GitHub", "gitlab": "GitLab"}.get(host.partition(".")[0])
    is_surely_gitiles = is_on_gerrit(repository) or host.endswith(".googlesource.com")
    if is_surely_gitiles or not (site or repository in no_gitiles or is_forge(repository)):
        site = "Gitiles"
    if site is None:
        return None
    spelled = quote(revision, safe="/~")
    address = _ADDRESSES[site][view].format(spelled, quote(path), spelled.replace("..", "..."))
    return Link(site, f"{repository}/{address}")


def as_on_gitiles(host: str, path: str) -> str:
    """The path that the same page would have there. Any other path stays as it is."""
    if is_on_gerrit(path) or re.search(r"/\+|\.git@", path):
        return path
    on_two_levels = host in sites.FORGES and host != "gitlab.com" and "@refs/" not in path
    other = _FORGE_PAGE if on_two_levels else _PLAINLY_A_PAGE
    if not (page := _GITLAB_PAGE.fullmatch(path) or other.fullmatch(path)):
        return path
    rest = _OF_A_REVIEW.sub("commit/", page[2] or "").removeprefix("releases/")
    match rest.partition("/"):
        case ("" | "branches" | "tags" | "releases" | "tree", _, ""):
            return page[1]
        case (view, _, revision) if view in _OF_A_COMMIT or (view in _OF_A_REF and is_id(revision)):
            return f"{page[1]}/+/{_AS_TEXT.sub('', revision)}"
        case (view, _, revision) if view in _OF_A_REF:
            return f"{page[1]}/+log/{revision}"
        case ("tag" | "tags", _, name):
            return f"{page[1]}/+/refs/tags/{name}"
        case ("compare", _, span) if ".." in span and ":" not in span:
            return f"{page[1]}/+log/{_AS_TEXT.sub('', span).replace('...', '..', 1)}"
        case ("compare", _, _):
            raise Refusal("the comparison must name two revisions of one repository, as A...B.")
        case ("pull" | "pulls" | "pull-requests" | "merge_requests", _, _):
            raise Refusal("a code review, not a commit. Give the link of one of its commits.")
    raise Refusal("not a page that names commits. Give a repository, a commit or a comparison.")
