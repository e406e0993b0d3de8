"""The `search` command."""

import threading

import click

from worker.cli import options
from worker.cli.output import print_json, print_lines, print_table, say
from worker.db import search_index
from worker.errors import UsageError
from worker.query.reading import reading
from worker.questions import search as query
from worker.runtime import services

_SLOW_SECONDS = 1
_ROWS = 50
_ADVICE = f"With no index, every message is read. To make searches quick: {query.BUILD_INDEX}"


@click.command()
@click.argument("words", nargs=-1)
@options.only_repo
@options.limit("newest", _ROWS)
@options.as_json
@click.option("--build-index", is_flag=True, help="Make searches quick. Workers may keep running.")
@click.option("--drop-index", is_flag=True, help="Spare ingestion the index's upkeep again.")
def search(
    words: tuple[str, ...],
    repo: str | None,
    limit: int | None,
    as_json: bool,
    build_index: bool,
    drop_index: bool,
) -> None:
    """Find commits by the words of their messages, newest first.

    All the words must occur, unless `or` stands between two. A "phrase", and a -word to leave
    out, go inside single quotes.

    \b
    Examples:
      gitiles-ingest search VkImageView leak
      gitiles-ingest search '"use after free" -revert' --repo angle/angle
      gitiles-ingest search --build-index
    """
    if bool(words) + build_index + drop_index != 1:
        raise UsageError("Give the words to search for, or else --build-index or --drop-index.")
    if words:
        _search(" ".join(words), repo, limit, as_json)
    elif build_index:
        with services.connect() as running:
            say("Building the index, which takes some minutes for a million commits.")
            built = search_index.build(running.database)
        print_lines(f"The search index {'is built' if built else 'was built already'}.")
    else:
        with services.connect() as running:
            search_index.drop(running.database)
        print_lines("The search index is gone. Searches now read every message.")


def _search(words: str, repo: str | None, limit: int | None, as_json: bool) -> None:
    advice = threading.Timer(_SLOW_SECONDS, say, [_ADVICE])
    with services.connect() as running, reading(running.database) as tx:
        try:
            if not query.is_indexed(tx):
                advice.start()
            found = query.search(tx, words, repo, limit and limit + 1)
        finally:
            advice.cancel()
    hits = found[:limit]
    if as_json:
        print_json(hits)
    elif hits:
        _print(hits)
    else:
        say("No stored commit's message has those words.")
    if len(found) > len(hits):
        say(f"These are the newest {limit:,}. For all of them, add --limit 0.")


def _print(hits: list[query.Hit]) -> None:
    columns = {
        "commit": [hit.sha[:12] for hit in hits],
        "committed": [(hit.committed_at or "").partition("T")[0] for hit in hits],
        "repository": [" ".join(hit.repositories) for hit in hits],
        "author": [hit.author_name or "" for hit in hits],
        "subject": [hit.subject for hit in hits],
    }
    if len(set(columns["repository"])) == 1:
        say(f"In {columns.pop('repository')[0]}:")
    print_table(list(columns), zip(*columns.values(), strict=True))
