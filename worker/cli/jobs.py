"""Seeing and stopping work."""

import click
import msgspec

from worker.cli import options
from worker.cli.output import print_json, print_lines, print_table, say
from worker.control import cancel as control
from worker.control import watches
from worker.db.connection import Transaction
from worker.errors import UsageError
from worker.ledger.cancelling import Work
from worker.query import jobs
from worker.query.jobs import OpenJob
from worker.query.reading import reading
from worker.questions import resolve
from worker.runtime import services
from worker.text import command_line, count

BY_HAND = "with the command `cancel`. What it had stored stays."

_SHOWN = 50


@click.command("jobs")
@options.only_repo
@options.as_json
@options.limit("oldest", _SHOWN)
def list_jobs(repo: str | None, as_json: bool, limit: int | None) -> None:
    """List what people have asked for that is still open, oldest first. Times are UTC.

    \b
    Example:
      gitiles-ingest jobs --repo https://go.googlesource.com/tools
    """
    with services.connect() as running, reading(running.database) as tx:
        work = Work.everything() if repo is None else _work_of(tx, repo)[0]
        ids, total = jobs.roots(tx, work, limit)
        found = jobs.read(tx, ids)
    if as_json:
        return print_json(msgspec.to_builtins(found))
    if not found:
        return say("No job is open.")
    print_table(
        ["id", "target", "asked", "state", "progress", "last error"],
        (
            [j.id, j.target, f"{j.asked_at:%Y-%m-%d %H:%M}", j.state, _progress(j), j.last_error]
            for j in found
        ),
    )
    if len(found) < total:
        say(f"These are the oldest {len(found):,} of {total:,}. See more with --limit or --json.")
    return say("Stop one with: gitiles-ingest cancel ID")


@click.command()
@click.argument("ids", nargs=-1, type=options.job_id, metavar="[ID]...")
@click.option("--repo", metavar="URL", help="All the work of this repository, by its URL or name.")
def cancel(ids: tuple[int, ...], repo: str | None) -> int:
    """Stop jobs with all that they started, or all of a repository's work. What is stored stays.

    \b
    Examples:
      gitiles-ingest cancel 17
      gitiles-ingest cancel --repo https://chromium.googlesource.com/chromium/src
    """
    if bool(ids) == (repo is not None):
        raise UsageError("Give either IDs from `gitiles-ingest jobs`, or --repo URL.")
    with services.connect() as running:
        with reading(running.database) as tx:
            if repo is None:
                chosen, problems = _open_roots(tx, list(ids))
                work = Work.of_roots(chosen)
                watched = [watch.url for watch in watches.running(tx, work)]
            else:
                (work, url), problems = _work_of(tx, repo), []
                watch = watches.covering(tx, url)
                watched = [watch] if watch else []
        ended = control.cancel(running.database, work, BY_HAND)
    if ended:
        print_lines(f"Cancelled {count(ended, 'job')}, counting parts. What is stored stays.")
    elif not problems:
        print_lines("It has no open job.")
    for url in watched:
        stop = command_line("watch", "remove", url)
        say(f"A watch will crawl again at its next run. To end that too: {stop}")
    for problem in problems:
        say(problem)
    return int(bool(problems))


def _work_of(tx: Transaction, repo: str) -> tuple[Work, str]:
    id_, url = resolve.stored_repository(tx, repo)
    return Work.of_repository(id_), url


def _open_roots(tx: Transaction, ids: list[int]) -> tuple[list[int], list[str]]:
    """Those that can be cancelled, and why the others cannot."""
    root_of = jobs.root_of(tx, ids)
    chosen, _ = jobs.roots(tx, Work.of_roots([id_ for id_ in ids if root_of.get(id_) == id_]))
    problems = []
    for id_ in sorted(set(ids) - set(chosen)):
        if id_ not in root_of:
            problems.append(f"No job has the ID {id_}. See: gitiles-ingest jobs")
        elif root_of[id_] == id_:
            problems.append(f"Job {id_} has already ended.")
        elif root_of[id_] not in chosen:
            problems.append(f"Job {id_} is a part of job {root_of[id_]}. Give that, or --repo URL.")
    return chosen, problems


def _progress(job: OpenJob) -> str:
    parts = [f"{job.commits_stored:,} of {job.commits_found:,} commits"] * bool(job.commits_found)
    parts.append(f"{count(job.open_parts, 'part')} open")
    return ", ".join(parts + [f"{job.failed_parts:,} failed"] * bool(job.failed_parts))
