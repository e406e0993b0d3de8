"""The `show` command."""

import click
import msgspec

from worker.cli import commit_text, lookup, options
from worker.cli.output import print_json, say
from worker.db import messages
from worker.query import commits
from worker.query.reading import reading


@click.command()
@click.argument("text", metavar="TARGET")
@options.repo
@click.option("--all-refs", is_flag=True, help="List every ref that contains it, however many.")
@options.as_json
@options.timeout
def show(text: str, repo: str | None, all_refs: bool, as_json: bool, timeout: float | None) -> None:
    """Print one commit with its files, its story and the refs that contain it.

    TARGET is a commit's URL, ID, short ID, position or saved document, or with --repo a ref's name.
    A commit that is not stored is fetched first, if its repository is given.

    \b
    Examples:
      gitiles-ingest show https://go.googlesource.com/go/+/refs/tags/go1.22.0
      gitiles-ingest show a10e42f219
      gitiles-ingest show '#1200345' --repo https://chromium.googlesource.com/chromium/src
    """
    with lookup.commit(text, repo, timeout) as found, reading(found.database) as tx:
        details = commits.read(tx, found.repository, found.sha)
        if messages.is_due(tx):
            say(f"Note: {messages.DUE}")
    if as_json:
        print_json(msgspec.to_builtins(details))
        return
    for line in commit_text.lines(details, all_refs=all_refs):
        print(line)
