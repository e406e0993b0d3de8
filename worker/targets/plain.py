"""A line with its target first: a plain list, or what `git log --oneline` prints."""

import re
from typing import Literal

from worker.targets import urls
from worker.targets.kinds import CommitTarget, IndexTarget, RepositoryTarget, Target
from worker.targets.parse import (
    MANGLED,
    MANGLED_ID,
    documents_at,
    existing_path,
    remote_target,
    repository_option,
)
from worker.targets.pasted import BLANKS, Refusal, leading_link, unescape, unwrap
from worker.targets.revisions import is_id

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_COMMENT = re.compile(r"(?:^|\s)(?:#|//(?=\s))|^//")
_NOTHING = re.compile(r"[\s*|/\\_.,;\"\x1a-]*|```\w*")
# The drawing of `git log --graph`, or a bullet.
_MARGIN = re.compile(r"[\s*|/\\_.+<>=\u2022-]*\s|[0-9]{1,4}[.)]\s+")
_FIRST_WORD = re.compile(r"([^\s,;|]*)(\s*[,;|\t]|)\s*(.*)", re.DOTALL)
_SEPARATORS = re.compile(r"[,;|\t]")
_ID = re.compile(r"[0-9a-f]{7,40}")
# The usual line, read quickly. A subject that might be a second ID takes the long way.
_ID_AND_SUBJECT = re.compile(r"([0-9a-f]{7,40})(?:$| (?![0-9a-fA-F]{7})\w)")
_SHORT_HEX = re.compile(r"[0-9a-fA-F]{1,6}")
_TWO_TARGETS = (
    "more than one ID or URL. Put each on its own line, or add a header that names the "
    "columns, such as 'repository,commit'."
)


def significant(line: str) -> str:
    """The line without colours, comment and margin; empty if nothing else is on it."""
    text = _COLOUR.sub("", line).strip(BLANKS)
    if margin := _MARGIN.match(text):
        text = text[margin.end() :]
    link = leading_link(text)
    if comment := _COMMENT.search(text, link.end() if link else 0):
        text = text[: comment.start()].rstrip(BLANKS)
    return "" if _NOTHING.fullmatch(text) else text


def first_word(text: str) -> tuple[str, str, str]:
    """The first word, the separator after it unless that is a space, and the rest."""
    text = unescape(text)  # an entity's semicolon is no separator
    if link := leading_link(text):
        text = link[1] + text[link.end() :]
    parts = _FIRST_WORD.match(text)
    assert parts
    return parts[1], parts[2], parts[3]


def content_of(word: str) -> Literal["commit", "repository", "number"] | None:
    """Judged by its look. A number may be an ID with no letter in it, or a date."""
    text = unwrap(word)
    if is_id(text):
        return "number" if text.isdigit() and len(text) < 40 else "commit"
    if MANGLED_ID.fullmatch(text):
        return "number"
    try:
        return "repository" if isinstance(urls.url_target(text), RepositoryTarget) else "commit"
    except Refusal:
        return None


def line_targets(line: str, repo: str | None, all_repos: bool) -> list[Target]:
    if repo and (usual := _ID_AND_SUBJECT.match(line)):
        return [CommitTarget(repository_option(repo), usual[1])]
    if commit := urls.plain_commit(line):
        return [commit]
    if not (text := significant(line)):
        return []
    try:
        return _targets(text, repo, all_repos)
    except Refusal as refusal:
        # The whole line decides what is shown: a password may hold a separator or a '#'.
        raise refusal.about(line.strip()) from None


def _targets(text: str, repo: str | None, all_repos: bool) -> list[Target]:
    word, separator, rest = first_word(text)
    if MANGLED_ID.match(text) and not _ID.match(word):
        raise Refusal(MANGLED)
    # A stray word such as "docs" must not pull in a folder that happens to be there.
    may_be_path = not _ID.fullmatch(word) or not repo
    if may_be_path and (path := existing_path(text)) and ("/" in text or not path.is_dir()):
        return documents_at(path, repo)
    if rest and _SHORT_HEX.fullmatch(unwrap(word)):
        raise Refusal("it does not start with a URL or an ID of 7 digits or more. Put that first.")
    target = remote_target(word, repo, all_repos, files_too=True)
    if rest:
        _require_only_a_remark(target, word, separator, rest)
    return [target]


def _require_only_a_remark(target: Target, word: str, separator: str, rest: str) -> None:
    if separator:
        if any(_is_a_target(cell) for cell in _SEPARATORS.split(rest)):
            raise Refusal(_TWO_TARGETS)
    elif _is_second_target(word, *first_word(rest)[::2]):
        raise Refusal(_TWO_TARGETS)
    # A crawl is too much to start on the strength of a sentence that opens with an address.
    if isinstance(target, RepositoryTarget | IndexTarget) and significant(rest):
        raise Refusal("text follows the repository's URL. Remove it, or put '#' before it.")


def _is_a_target(cell: str) -> bool:
    return content_of(cell) in ("commit", "repository")


def _is_second_target(first: str, second: str, more: str) -> bool:
    """A subject may open with a hex word or a URL, so only a peer of the first word counts."""
    if "/" in first:
        return _is_a_target(second)
    is_peer = len(second) in (len(first), 40) or (not more and len(second) >= 7)
    return is_peer and content_of(second) == "commit" and "/" not in second
