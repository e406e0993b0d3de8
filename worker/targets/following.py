"""Which dependencies' URLs may be asked. Anyone who lands a commit chooses them."""

import re
from collections.abc import Collection, Mapping
from urllib.parse import urlsplit

from worker.errors import TargetError
from worker.settings import PREFIX, Settings
from worker.targets.repositories import host_of, without_authentication
from worker.targets.urls import canonical_repository, repository_label

_OTHER_PROTOCOL = re.compile(
    r"(?:(?:ssh|git|git\+ssh)://(?:[^/@]*@)?([\w.-]+)(?::[0-9]*)?/|(?:[\w.-]+@)?([\w.-]+):(?!//))"
)
_GOOGLE = re.compile(r"[a-z0-9-]+\.googlesource\.com")
_PLUGIN = "/plugins/gitiles"


def followed(url: str, parent: str, settings: Settings, watched: Collection[str]) -> str:
    """The repository to ask for a dependency of `parent`. Raises TargetError if there is none."""
    label = repository_label(_mirrored(url, settings.mirrors, parent))
    host = host_of(label)
    mirrors = (_origin(mirror) for mirror in settings.mirrors.values())
    known = {_origin(parent), *map(_origin, watched), *mirrors}
    origin = _origin(label)
    # A commit must not be able to send an allowed host's credentials out of HTTPS.
    schemes = {"https", urlsplit(parent).scheme}
    known |= {
        _origin(f"{scheme}://{name}") for scheme in schemes for name in settings.allowed_hosts
    }
    if origin not in known:
        # http:// on a known https:// host would be another port, so it is not asked as written.
        origin = f"https://{host}"
        both_google = _GOOGLE.fullmatch(host) and _GOOGLE.fullmatch(host_of(parent))
        if origin not in known and not both_google:
            raise _refusal(host)
    try:
        return canonical_repository(_in_gitiles(origin + urlsplit(label).path, parent))
    except TargetError:
        raise _refusal(host, is_allowed=True) from None


def _mirrored(url: str, mirrors: Mapping[str, str], parent: str) -> str:
    """An SSH or git:// URL is matched as it is written, and as https:// on the same host."""
    other = _OTHER_PROTOCOL.match(url)
    web = f"https://{other[1] or other[2]}/{url[other.end() :].lstrip('/')}" if other else url
    for start in sorted(mirrors, key=len, reverse=True):
        for spelling in (url, web):
            if spelling.startswith(start):
                return mirrors[start] + spelling.removeprefix(start)
    if other and _gerrit_of(parent) and urlsplit(web).hostname == urlsplit(parent).hostname:
        return f"{_gerrit_of(parent)}{_PLUGIN}{urlsplit(web).path}"  # SSH has no context path
    return web


def _origin(url: str) -> str:
    return f"{urlsplit(url).scheme}://{host_of(url)}"


def _gerrit_of(url: str) -> str | None:
    server, _, project = url.partition(f"{_PLUGIN}/")
    return server if project else None


def _in_gitiles(url: str, parent: str) -> str:
    """On Gerrit, a repository is cloned from one path and browsed at another."""
    server = _gerrit_of(parent)
    if server and not _gerrit_of(url) and url.startswith(f"{server}/"):
        return server + _PLUGIN + without_authentication(url.removeprefix(server))
    return url


def _refusal(host: str, *, is_allowed: bool = False) -> TargetError:
    mirror = f"name a mirror in {PREFIX}MIRRORS"
    if is_allowed:
        return TargetError(f"its URL on {host} is not that of a repository; {mirror}")
    return TargetError(f"its host is not allowed; add {host} to {PREFIX}ALLOWED_HOSTS, or {mirror}")
