"""Revisions and ranges, as Git and Gitiles write them."""

import re

from worker import limits
from worker.targets.kinds import CommitTarget, RangeTarget
from worker.targets.pasted import Refusal, require_plain

_FULL_ID = re.compile(r"[0-9a-f]{40}")
# Shorter hex is as likely a name, and the host resolves an ID in either case.
_ID = re.compile(r"[0-9a-fA-F]{7,40}")
_NAME_AND_STEPS = re.compile(r"([^~^]+)((?:[~^][0-9]*)*)")
_NOT_IN_A_NAME = re.compile(
    r"[ :?*\[\\\u2026]|\.\.|@\{|//|(?:^|/)\.|^[-/]|[./]$|^[0-9a-fA-F]{40}[,;&|<>()\"]"
)
_TOO_LONG_FOR_AN_ID = re.compile(r"[0-9a-fA-F]{41,}")
_ITSELF = re.compile(r"\^(?:!|\{\}|\{commit\})$")
# A name may hold slashes, so in general only the host can tell where a file's path begins.
# These are the revisions that plainly end before it.
_BEFORE_A_PATH = re.compile(
    r"""(?: [0-9a-fA-F]{7,40} | HEAD | (?:refs/heads/)?(?:main|master)
          | refs/tags/v?[0-9]+(?:\.[0-9]+){2,} | refs/changes/[0-9]+/[0-9]+/[0-9]+
          | [^~^]*[~^][^/]* ) (?=/)""",
    re.VERBOSE,
)
# Git allows this in no part of a name, so the path has begun there at the latest.
_ONLY_IN_A_PATH = re.compile(
    r"(?<!^refs)(?<!^refs/heads)(?<!^refs/tags)/(?=\.|[^/]*(?:[ ?*\[]|\.lock(?:/|$)))"
)


def is_full_id(text: str) -> bool:
    """Forty hex digits in lower case, as targets and the database hold them."""
    return _FULL_ID.fullmatch(text) is not None


def is_id(text: str) -> bool:
    """Full, or short but too long to be a likely name."""
    return _ID.fullmatch(text) is not None


def split_path(text: str) -> tuple[str, str]:
    """Part `REVISION/PATH` or `A..B/PATH` into what names commits and the file's path."""
    old, dots, new = text.partition("..")
    if not dots or _BEFORE_A_PATH.match(old):
        old, dots, new = "", "", text
    if revision := _BEFORE_A_PATH.match(new):
        end = revision.end()
    else:
        end = path.start() if (path := _ONLY_IN_A_PATH.search(new)) else len(new)
    return old + dots + new[:end], new[end + 1 :]


def commit_or_range(repository: str, text: str) -> CommitTarget | RangeTarget:
    if "..." in text:
        raise Refusal("it is cut short, or a range with three dots. Give a whole ID, or A..B.")
    old, dots, new = text.partition("..")
    if not dots:
        return CommitTarget(repository, _revision(text))
    if not old or not new:
        raise Refusal("the range lacks one end. Write it as A..B.")
    return RangeTarget(repository, _revision(old), _revision(new))


def _revision(text: str) -> str:
    if len(text) > limits.REVISION_CHARACTERS:
        raise Refusal(
            f"the revision is longer than {limits.REVISION_CHARACTERS} characters. "
            "Give the commit's ID."
        )
    require_plain(text)
    parts = _NAME_AND_STEPS.fullmatch(_ITSELF.sub("", text))
    if not parts or _NOT_IN_A_NAME.search(parts[1]):
        raise Refusal("Git allows no such revision. Give a commit ID or a ref's name.")
    name, steps = parts.groups()
    if _TOO_LONG_FOR_AN_ID.fullmatch(name):
        raise Refusal(f"a commit ID has at most 40 digits, not {len(name)}. Copy it again.")
    return (name.lower() if _ID.fullmatch(name) else name) + steps
