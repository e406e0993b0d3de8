"""The `verify` command."""

from collections.abc import Sequence

import click
from redis import RedisError

from worker import logs
from worker.cli import options
from worker.cli.output import print_lines
from worker.control import verification
from worker.control.verification import Findings
from worker.db import repositories, sources
from worker.errors import HostBusyError, PermanentError, ServiceError
from worker.jobs.crawl.listings import Coverage
from worker.jobs.crawl.refs import known
from worker.runtime import services
from worker.settings import PREFIX
from worker.sources import ratelimit
from worker.sources.choice import Choice
from worker.sources.client import Client
from worker.targets import canonical_repository
from worker.targets.names import with_url
from worker.text import command_line, count

_SHOWN = 10


@click.command()
@click.argument("url")
@options.refs
@click.option("--ids", is_flag=True, help="Print only the IDs of lost and incomplete commits.")
def verify(url: str, refs: tuple[str, ...], ids: bool) -> int:
    """Compare a stored repository with its host, and name the commands that mend any gap.

    \b
    Example:
      gitiles-ingest verify https://go.googlesource.com/tools
    """
    url, covered = canonical_repository(with_url(url, options.url_of) or url), Coverage(refs)
    logs.configure("warning")
    with services.connect(redis=True) as running:
        with running.database.transaction() as tx:
            if (id_ := repositories.find(tx, url)) is None:
                crawl = command_line("ingest", url)
                raise PermanentError(f"Nothing of {url} is stored. Crawl it with: {crawl}")
            names, (via, is_forced) = list(known(tx, id_)), sources.choice(tx, id_)
        limiter = ratelimit.RateLimiter(ratelimit.connect(running.settings), running.settings)
        choice = Choice(Client(running.settings, limiter), url, via, is_forced=is_forced)
        listed = _ask_host(choice, limiter, url, covered, names)
        with running.database.transaction() as tx:
            found = verification.compare(tx, id_, listed, covered)
    if ids:
        print_lines(*found.lost, *found.incomplete)
    else:
        _report(found, url, refs)
    return int(bool(_mends(found, url, refs)))


def _ask_host(
    choice: Choice,
    limiter: ratelimit.RateLimiter,
    url: str,
    covered: Coverage,
    known: Sequence[str],
) -> dict[str, str | None]:
    try:
        return verification.host_refs(choice, limiter, url, covered, known)
    except HostBusyError as error:
        raise PermanentError(f"{error} Verify again once `status` shows no pause.") from None
    except RedisError:
        raise ServiceError(
            f"Redis has stopped answering. Check that it runs, and {PREFIX}REDIS_URL."
        ) from None


def _report(found: Findings, url: str, refs: Sequence[str]) -> None:
    stale = [
        f"{name}: {ours or 'not'} stored, {theirs or 'gone'} on the host"
        for name, ours, theirs in found.stale_refs
    ]
    for title, items in {
        "Stale refs": stale,
        "Refs with incomplete history": found.unfinished_refs,
        "Missing commits": sorted({*found.missing_tips, *found.lost}),
        "Missing parents": found.missing_parents,
        "Commits stored without their files or exact times": found.incomplete,
    }.items():
        if items:
            print_lines(f"{title}: {len(items):,}", *(f"  {item}" for item in items[:_SHOWN]))
        if len(items) > _SHOWN:
            print_lines(f"  ... and {len(items) - _SHOWN:,} more")
    if found.missing_patches:
        again = command_line("ingest", url, "--patches")
        print_lines(
            f"Commits whose patch the host refused: {found.missing_patches:,}. A watch with "
            f"--patches asks again by itself. To ask now: {again}"
        )
    if mends := _mends(found, url, refs):
        print_lines("To mend, run:", *(f"  {command}" for command in mends))
    else:
        print_lines(f"{url} matches its host: {count(found.refs, 'ref')}, and no gap.")


def _mends(found: Findings, url: str, refs: Sequence[str]) -> list[str]:
    commands = []
    if found.stale_refs or found.unfinished_refs:
        commands.append(command_line("ingest", url, *(f"--ref={glob}" for glob in refs)))
    elif loose := sorted(set(found.missing_parents) - set(found.lost)):  # below no ref
        commands.append(command_line("ingest", *(f"{url}/+log/{sha}" for sha in loose[:_SHOWN])))
    singles = [*found.lost, *found.incomplete]
    if len(singles) > _SHOWN:
        ingest = command_line("ingest", "--repo", url, "--from-file", "-")
        commands.append(f"{command_line('verify', url, '--ids')} | {ingest}")
    elif singles:
        commands.append(command_line("ingest", "--repo", url, *singles))
    return commands
