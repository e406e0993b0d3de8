"""The scheme, host and port of a URL, and the sites that people mistake for Git hosts."""

import ipaddress
import re
from functools import lru_cache

from models import sites
from worker.targets.pasted import Refusal
from worker.targets.repositories import host_of, is_on_gerrit

CREDENTIALS = "credentials do not belong in a URL. Take them out, and put them in ~/.netrc."
_AUTHORITY = re.compile(r"(\[[0-9a-fA-F:.]+\]|[^:\[\]]{1,253})(?::([0-9]{0,5}))?")
_NAME = re.compile(r"[a-z0-9_][a-z0-9_-]*(?:\.[a-z0-9_][a-z0-9_-]*)*")
_LOOPBACK = re.compile(r"localhost|127(?:\.[0-9]+){3}|\[::1\]")
_SHORT_LINK = "a short link. Open it, and give the Gitiles URL that it leads to."
_REVIEW_LINK = "a short link to a code review. Give the Gitiles link shown on its page."
_BUG = "a bug, not a commit. Give the Gitiles link of a commit that it names."
_CODE_SEARCH = "a code search, not a Git host. Give the URL of the repository that it shows."
_OTHER_SITES = {
    **dict.fromkeys(sites.SHORT_LINKS, _SHORT_LINK),
    **dict.fromkeys(sites.REVIEW_LINKS, _REVIEW_LINK),
    **dict.fromkeys(sites.BUG_TRACKERS, _BUG),
    **dict.fromkeys(sites.CODE_SEARCH, _CODE_SEARCH),
}
_REVIEW_LINK_PATH = re.compile(r"(?:go\.dev|golang\.org)/cl/|(?:cl|ag|aosp)/[0-9]+$")
_BUG_PATH = re.compile(r"(?:go\.dev|golang\.org)/issues?(?:/|$)|b/[0-9]+$")
_REVIEW_PATH = re.compile(
    r"(?:/[^/]+)?/c/.+/\+/[0-9]{1,9}(?:/|$)|(?:/r|/gerrit)?/[cr]/[0-9]+(?:/|$)"
)
# Rietveld, Phabricator and older Gerrit put a review's number straight after the host.
_REVIEW_BY_NUMBER = re.compile(
    r"(?:[a-z-]*reviews?|gerrit)\.[^/]+(?:/r)?/(?:D?[0-9]+(?:/[0-9]+|/diff/.*)?$|q/[^/]*$)"
)
_REVIEW_FRAGMENT = re.compile(r"/[cq]/")


@lru_cache(maxsize=256)
def origin_of(scheme: str, authority: str) -> str:
    """With no scheme given: HTTPS, except on this machine."""
    if "@" in authority:
        raise Refusal(CREDENTIALS)
    parts = _AUTHORITY.fullmatch(authority)
    if not parts or (parts[2] and not 0 < int(parts[2]) < 65536):
        raise Refusal("its host or port is not valid. Check the address.")
    host = _host(parts[1])
    if host.removeprefix("www.") in sites.FORGES:
        host = host.removeprefix("www.")
    scheme = scheme.lower() or ("http" if _LOOPBACK.fullmatch(host) else "https")
    port = f":{int(parts[2])}" if parts[2] else ""
    return f"{scheme}://{host_of(f'{scheme}://{host}{port}')}"


def require_git_host(origin: str, path: str, fragment: str) -> None:
    if is_on_gerrit(path):
        return
    host = origin.partition("://")[2].removeprefix("www.")
    if host in sites.FORGES:
        return
    if cause := _OTHER_SITES.get(host):
        raise Refusal(cause)
    if _REVIEW_LINK_PATH.match(host + path):
        raise Refusal(_REVIEW_LINK)
    if _BUG_PATH.match(host + path):
        raise Refusal(_BUG)
    if (
        host.endswith(sites.REVIEW_SUFFIX)
        or _REVIEW_PATH.match(path)
        or _REVIEW_BY_NUMBER.match(host + path)
        or _REVIEW_FRAGMENT.match(fragment)
    ):
        raise Refusal("a code review, not a commit. Give the Gitiles link shown on its page.")


def _host(text: str) -> str:
    try:
        if text.startswith("["):
            return f"[{ipaddress.IPv6Address(text[1:-1])}]"
        host = text.encode("idna").decode().lower().removesuffix(".")
    except ValueError:
        host = ""
    if not _NAME.fullmatch(host):
        raise Refusal("its host is not valid. Check the address.")
    return host
