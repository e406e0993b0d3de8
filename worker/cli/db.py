"""The schema, backups, and the embedded servers."""

import io
import sys
from pathlib import Path

import click

from worker.cli.output import print_lines, say
from worker.db import messages, schema
from worker.errors import ServiceError, UsageError
from worker.runtime import backup, services
from worker.runtime.embedded import Servers
from worker.settings import PREFIX, Settings
from worker.text import count


@click.group()
def db() -> None:
    """Upgrade the schema, back up and restore, or keep the embedded servers up.

    \b
    Example:
      gitiles-ingest db start && psql "$(gitiles-ingest db url)"
    """


@db.command()
def migrate() -> None:
    """Create or upgrade the schema. Any number may run at once.

    \b
    Example:
      gitiles-ingest db migrate
    """
    with services.connect(any_schema=True) as running:
        schema.migrate(running.database)
        print_lines(f"The schema is at revision {schema.REVISIONS[-1]}.")


@db.command()
def rederive() -> None:
    """Work out trailers, links, bugs and positions again from stored messages, with no request.

    \b
    Example:
      gitiles-ingest db rederive
    """
    with services.connect() as running:
        read, changed = messages.read_all_again(running.database)
    print_lines(f"Read {count(read, 'message')}; {changed:,} changed.")


@db.command("backup")
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True))
@click.option("--skip-other-schemas", is_flag=True, help="Leave out your own tables and views.")
@click.option(
    "--force", is_flag=True, help="Replace FILE even if it is no backup of this database."
)
def back_up(file: str, skip_other_schemas: bool, force: bool) -> None:
    """Write the whole database to FILE, or with - to standard output. Workers may run meanwhile.

    \b
    Example:
      gitiles-ingest db backup gitiles.backup
    """
    if file == "-" and sys.stdout.isatty():
        raise UsageError("A backup is not text. Name a file, or send the output to one.")
    with services.connect(any_schema=True) as running:
        assert running.settings.database_url is not None
        commits = backup.back_up(
            running.database,
            running.settings.database_url,
            sys.stdout.buffer if file == "-" else Path(file),
            other_schemas=not skip_other_schemas,
            force=force,
        )
    say(f"Backed up {count(commits, 'commit')}, with the watches, the feed and the queued work.")
    if not (commits or Settings.from_environment().database_url):
        say(f"Warning: that is the embedded database, since {PREFIX}DATABASE_URL is not set.")


@db.command()
@click.argument("file", type=click.File("rb"))
def restore(file: io.BufferedReader) -> None:
    """Load a backup into an empty database, and upgrade its schema. With -, from standard input.

    \b
    Example:
      GITILES_INGEST_DATABASE_URL=postgresql:///new gitiles-ingest db restore gitiles.backup
    """
    with services.connect(any_schema=True) as running:
        restored = backup.restore(running.database, file)
    for warning in restored.warnings:
        say(f"Warning: {warning}")
    print_lines(f"Restored {count(restored.commits, 'commit')}.")
    if restored.revision != schema.REVISIONS[-1]:
        print_lines(f"The schema went from revision {restored.revision} to {schema.REVISIONS[-1]}.")


@db.command()
def start() -> None:
    """Start the embedded servers, and keep them up until `db stop`.

    \b
    Example:
      gitiles-ingest db start
    """
    settings = Settings.from_environment()
    if settings.redis_url:
        raise UsageError(f"{PREFIX}REDIS_URL names your own servers, so there is none to start.")
    with services.connect(redis=True) as running:
        addresses = running.servers.keep(postgres=settings.database_url is None)
    say("The embedded servers stay up until: gitiles-ingest db stop")
    if addresses.database_url:
        print_lines(addresses.database_url)


@db.command()
def url() -> None:
    """Print the URL of the running embedded database.

    \b
    Example:
      psql "$(gitiles-ingest db url)"
    """
    settings = Settings.from_environment()
    if settings.database_url:
        raise UsageError(f"The database is not embedded. Its URL is in {PREFIX}DATABASE_URL.")
    addresses = Servers(settings.home).running()
    if not (addresses and addresses.database_url):
        raise ServiceError("The embedded database is not running. Run: gitiles-ingest db start")
    print_lines(addresses.database_url)


@db.command()
def stop() -> None:
    """Stop the embedded servers. Their data stays.

    \b
    Example:
      gitiles-ingest db stop
    """
    if Servers(Settings.from_environment().home).stop():
        say("The embedded servers are stopped.")
    else:
        say("Other commands are using the embedded servers, which will stop with the last of them.")
