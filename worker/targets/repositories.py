"""Canonical repository URLs: building them, and reading their parts."""

import re
from urllib.parse import quote, unquote, urlsplit

from worker import limits
from worker.targets.pasted import Refusal, require_plain

# Gerrit serves Gitiles here, below its own context path.
_PLUGIN = re.compile(r"/plugins/gitiles(?=/|$)")
_AUTHENTICATED_PLUGIN = re.compile(r"/a(?=/plugins/gitiles(?:/|$))")
_REQUEST = re.compile(r"(\w+://[^/?#]*)(.*?)((?:/\+|[?#]).*)?", re.DOTALL)
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def host_of(url: str) -> str:
    """The host in lower case, with its port unless that is the default."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2].lower()
    return host.removesuffix(_DEFAULT_PORTS.get(parts.scheme, ""))


def project_name(url: str) -> str:
    """What Gerrit calls the repository at a canonical URL, such as `chromium/src`."""
    return unquote(project_path(urlsplit(url).path))


def index_prefix(url: str) -> str:
    """What the names of the repositories in the index at this URL start with."""
    name = unquote(_PLUGIN.split(urlsplit(url).path, maxsplit=1)[-1].strip("/"))
    return name and f"{name}/"


def authenticated_url(url: str) -> str:
    """A canonical URL, or a request below one, with the `/a/` that asks for credentials."""
    request = _REQUEST.fullmatch(url)
    if not request:
        raise Refusal("not an HTTP URL. Give the repository's address.").about(url)
    origin, path, rest = request.groups("")
    at = plugin.start() if (plugin := _PLUGIN.search(path)) else 0
    return f"{origin}{path[:at]}/a{path[at:]}{rest}"


def child_repository(index_url: str, name: str) -> str:
    """The canonical URL of an index's entry, whose name is relative to that index."""
    try:
        segments = name.split("/")
        if "" in segments or any(segment.startswith("+") for segment in segments):
            raise Refusal("not a repository's name. Check the host's index.")
        path = without_dot_git(clean_path(name))
        if not path:
            raise Refusal("the name is empty. Check the host's index.")
        return join(index_url.rstrip("/"), path)
    except Refusal as refusal:
        raise refusal.about(name) from None


def is_on_gerrit(path: str) -> bool:
    return _PLUGIN.search(path) is not None


def project_path(path: str) -> str:
    """A plain Gitiles host may have a repository of the plugin's own name."""
    return (path if _PLUGIN.fullmatch(path) else _PLUGIN.split(path, maxsplit=1)[-1]).strip("/")


def clean_path(path: str) -> str:
    """A decoded path with one slash before each segment, and none at the end."""
    require_plain(path)
    segments = [segment for segment in path.split("/") if segment]
    if "." in segments or ".." in segments or "\\" in path:
        raise Refusal("its path holds '.', '..' or a backslash. Give the plain address.")
    return "".join(f"/{segment}" for segment in segments)


def without_authentication(path: str) -> str:
    if is_on_gerrit(path):
        return _AUTHENTICATED_PLUGIN.sub("", path, count=1)
    return path[2:] if path.startswith("/a/") else path


def without_dot_git(path: str) -> str:
    path = path.removesuffix(".git").rstrip("/")
    return clean_path(path)  # "...git" has just become a dot segment.


def join(base: str, path: str) -> str:
    url = base + quote(path, safe="/+")
    if len(url) > limits.REPOSITORY_CHARACTERS:
        raise Refusal(
            f"the repository's URL is longer than {limits.REPOSITORY_CHARACTERS} characters. "
            "Check that it is one URL."
        )
    return url
