"""Bodies in, records out, with no I/O. Any bytes give a record or an IngestError.

A body of commits is a document of Gitiles or the output of Git, and its first bytes say which.
"""

from worker.errors import GarbledError
from worker.formats import documents, git_output, listings, times
from worker.formats.listings import index, refs
from worker.formats.messages import parse_message, parse_messages
from worker.formats.patches import patch
from worker.formats.raw import raw_commit
from worker.formats.times import settle_zone, with_exact_times, zone_probes
from worker.records import Commit, Commits, Walk


def commit(body: bytes) -> Commit:
    if not git_output.is_output(body):
        return documents.commit(body)
    for found in git_output.commits(body):
        return found
    raise GarbledError("Git printed no commit; fetch it again")


def commits(body: bytes) -> Commits:
    is_git = git_output.is_output(body)
    return Commits(git_output.commits(body), []) if is_git else documents.commits(body)


def walk(body: bytes, *, times: bool = True) -> Walk:
    is_git = git_output.is_output(body)
    return git_output.walk(body) if is_git else listings.walk(body, times=times)


def head(body: bytes) -> str | None:
    if git_output.is_output(body):
        return next((node.sha for node in git_output.walk(body).nodes), None)
    return raw_commit(body).sha


def shows_offsets(start: bytes) -> bool:
    return git_output.is_output(start) or times.shows_offsets(start)
