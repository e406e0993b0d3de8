"""A host or prefix: a crawl of every repository in its index."""

from collections.abc import Mapping
from urllib.parse import unquote

from worker import formats
from worker.db import exclusions, repositories, sources
from worker.db.connection import Transaction, as_json
from worker.errors import TargetError
from worker.formats.listings import IndexEntry
from worker.jobs.batch import Batch
from worker.jobs.crawl import requests
from worker.jobs.crawl.listings import Coverage
from worker.jobs.kind import Fetched, Fetching, Kind, Parsed, State
from worker.ledger import changes
from worker.ledger.job import LIVE, NO_REPOSITORY, OPEN, Job, NewJob, Options
from worker.targets import IndexTarget, child_repository, project_name

_OPEN = f"""
SELECT id FROM ingest.jobs
WHERE {OPEN} AND repository_id = {NO_REPOSITORY} AND kind = 'index' AND target = %(url)s
  AND revision = '' AND {LIVE} AND options = %(options)s::jsonb
LIMIT 1
"""


class ParsedIndex(Parsed):
    names: list[str] = []
    problems: list[str] = []
    tips: dict[str, dict[str, str]] = {}  # by URL, the named refs, where the host gave them


def find_open(tx: Transaction, url: str, options: Options) -> int | None:
    """A job that has yet to ask for a crawl of every repository in this index."""
    id_: int | None = tx.value(_OPEN, url=url, options=as_json(options))
    return id_


class IndexKind(Kind[State, Fetched, ParsedIndex]):
    name, parsed, targets = "index", ParsedIndex, (IndexTarget,)

    def submit(self, tx: Transaction, jobs: Mapping[IndexTarget, NewJob]) -> list[int]:
        for target, job in jobs.items():
            job.target = target.url
        return changes.add(tx, list(jobs.values()))

    def fetch(self, job: Job[State], fetching: Fetching) -> Fetched:
        return Fetched(fetching.remote.index(Coverage(job.options.refs).names()))

    def parse(self, job: Job[State], fetched: Fetched) -> ParsedIndex:
        assert fetched.main is not None
        parsed = ParsedIndex()
        for name, entry in below(job.url, formats.index(fetched.main.read())).items():
            try:
                parsed.names.append(child_repository(job.url, name))
            except TargetError as error:
                parsed.problems.append(str(error))
                continue
            if entry.branches is not None:
                parsed.tips[parsed.names[-1]] = entry.branches
        return parsed

    def store(self, job: Job[State], parsed: ParsedIndex, batch: Batch) -> None:
        # It does not wait for them, or one slow repository would hold up the next round of all.
        urls = exclusions.admitted(batch.tx, job.url, parsed.names, job.options.exclude)
        options = job.options.for_repositories()
        ids = repositories.ensure(batch.tx, urls)
        sources.force(batch.tx, ids.values(), job.options.via)
        tips = {ids[url]: parsed.tips[url] for url in ids.keys() & parsed.tips}
        for id_ in sorted(set(ids.values()) - requests.count_as_crawled(batch.tx, tips, options)):
            crawl = job.child("crawl", repository_id=id_, parent_id=None, options=options)
            requests.request(batch.tx, crawl)
        if left_out := len(parsed.names) - len(urls):
            job.note = f"Left out {left_out:,} of {job.url}, as excluded, removed or renamed."
        if parsed.problems:
            job.fail(f"The rest of the index is crawled, but not this entry: {parsed.problems[0]}")
        elif parsed.names:
            job.finish()
        else:
            job.fail("The index lists no repository. Check the URL, and any credentials.")


def below(url: str, entries: dict[str, IndexEntry]) -> dict[str, IndexEntry]:
    """Gerrit's plugin lists every project, and cuts the prefix off any name that starts with it."""
    cut = {key for key, e in entries.items() if e.name and e.name != key and e.name.endswith(key)}
    if not (cut or ("/plugins/gitiles/" in url and project_name(url))):
        return entries
    path = unquote(url)
    return {
        key: entry
        for key, entry in entries.items()
        if entry.name is None or (key in cut and f"{path}/{key}".endswith(f"/{entry.name}"))
    }
