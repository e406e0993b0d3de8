"""Telling a URL from a bare revision and from a file."""

import os
import re
from pathlib import Path

from worker.errors import TargetError
from worker.targets import urls
from worker.targets.documents import find_documents
from worker.targets.kinds import CommitTarget, DocumentTarget, Target
from worker.targets.pasted import Refusal, require_plain, unwrap
from worker.targets.revisions import commit_or_range, is_full_id, split_path

MANGLED_ID = re.compile(r"[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+|[0-9][.,][0-9]+[eE][0-9]+")
MANGLED = (
    "a spreadsheet has turned this ID into a number, and its digits are lost. "
    "Export it again with the column formatted as text."
)
_BARE_ID = re.compile(r"[0-9a-fA-F]{4,}(?:[~^][0-9]*)*(?:\^!)?")
_BROKEN_SCHEME = re.compile(r"https?(?::/|;?//|:\\)", re.IGNORECASE)
_BARE_NAME = re.compile(r"refs/.+|HEAD(?:[~^][0-9]*)*|[^\s./:][^\s:]*?(?<!/)\.\.(?!/)[^\s:]*")


def parse_target(
    text: str, *, repo: str | None = None, all_repos: bool = False, allow_files: bool = True
) -> list[Target]:
    """The one target that the text names or, for a folder, its documents."""
    if repo and is_full_id(text):
        return [CommitTarget(repository_option(repo), text)]
    if commit := urls.plain_commit(text):
        return [commit]
    try:
        urls.require_short(text)
        if allow_files and (path := existing_path(text)):
            return documents_at(path, repo)
        return [remote_target(text, repo, all_repos, files_too=allow_files)]
    except Refusal as refusal:
        raise refusal.about(text) from None


def remote_target(text: str, repo: str | None, all_repos: bool, files_too: bool = False) -> Target:
    text = unwrap(text)
    if _BARE_ID.fullmatch(text):
        return _bare(text.lower(), repo)
    if urls.looks_like_url(text):
        return urls.url_target(text, all_repos)
    require_plain(text)
    if MANGLED_ID.fullmatch(text):
        raise Refusal(MANGLED)
    if "@" not in text and _BARE_NAME.fullmatch(text):
        return _bare(text, repo)
    if _BROKEN_SCHEME.match(text):
        raise Refusal("the start of the URL is mistyped. Write it as https://HOST/REPO.")
    raise Refusal(
        f"not a URL, a commit ID or {'a file that exists' if files_too else 'a ref'}. "
        "Give a URL such as https://HOST/REPO/+/ID, or with --repo an ID "
        "or a ref's full name, such as refs/heads/main."
    )


def existing_path(text: str) -> Path | None:
    if "://" in text:
        return None
    # Windows puts quotes around a copied path, and no shell has expanded a list's tildes.
    for name in (text, text.strip().strip("\"'")):
        if name.startswith("~/"):
            name = os.path.expanduser(name)  # noqa: PTH111 - Path's version can raise.
        if os.path.lexists(name):
            return Path(name)
    return None


def documents_at(path: Path, repo: str | None) -> list[Target]:
    repository = repository_option(repo, for_documents=True) if repo else None
    return [DocumentTarget(document, repository) for document in find_documents(path)]


def repository_option(repo: str, for_documents: bool = False) -> str:
    try:
        return urls.repository_label(repo) if for_documents else urls.canonical_repository(repo)
    except TargetError as error:
        raise TargetError(f"--repo {error}") from None


def _bare(text: str, repo: str | None) -> Target:
    if not repo:
        raise Refusal("a bare ID or ref does not say where it is. Add --repo URL.")
    # Outside a URL, only an ID plainly ends before a path: `main/x` may well be a branch.
    revision = split_path(text)[0]
    ends_in_id = is_full_id(revision.partition("..")[2].lower())
    return commit_or_range(repository_option(repo), revision if ends_in_id else text)
