"""The commands that turn a checkout of the top repository into one build."""

import shlex
from collections import Counter
from collections.abc import Collection, Iterator

from worker.formats.pins.registry import FORMATS
from worker.questions.bisect.builds import Build, Override

_UPDATE = ["submodule", "update", "--init", "--recursive"]


def commands(build: Build, sources: Collection[str]) -> list[str]:
    """Quoted for a POSIX shell. `sources` are those of the top repository's pins."""
    return [shlex.join(command) for command in _commands(build, sources)]


def unmade(build: Build) -> list[str]:
    """The paths that a build tool fetches, so that only an edit of their pin moves them."""
    return [pin.path for pin in build.overrides if not _is_checked_out(pin)]


def _commands(build: Build, sources: Collection[str]) -> Iterator[list[str]]:
    pins = [pin for pin in build.overrides if _is_checked_out(pin)]
    # Gitlinks come last, since any other tool checks those out too.
    formats = [each for each in FORMATS if each.source in sources and each.has_places]
    tool = next(iter(sorted(formats, key=lambda each: not each.needs_file)), None)
    folders = [word for each in formats if each.folder for word in ("-C", each.folder)]
    yield ["git", *folders, "checkout", "--detach", build.sha]
    syncs_pins = tool is not None and tool.syncs_pins
    # Such a tool knows a dependency by its URL too, and its name depends on the checkout's.
    uses = Counter(pin.url for pin in pins if syncs_pins)
    named = [pin for pin in pins if pin.url and "@" not in pin.url and uses[pin.url] == 1]
    if tool:
        yield tool.sync(build.sha, {pin.url or "": pin.sha for pin in named})
    pins = [pin for pin in pins if pin not in named]
    for pin in pins:
        git = ["git", "-C", pin.path]
        yield [*git, "fetch", *(["origin"] if pin.submodule else ["--", pin.url or ""]), pin.sha]
        yield [*git, "checkout", "--detach", pin.sha]
        if not syncs_pins:
            yield [*git, *_UPDATE]


def _is_checked_out(pin: Override) -> bool:
    return any(each.source == pin.source and each.has_places for each in FORMATS)
