"""The commands that turn a checkout of the top repository into one build."""

import shlex
from collections import Counter
from collections.abc import Collection, Iterator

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
    manifests = ["-C", ".repo/manifests"] * ("manifest" in sources)
    yield ["git", *manifests, "checkout", "--detach", build.sha]
    if "DEPS" in sources:
        # gclient knows a dependency by its URL too, and its name depends on the checkout's.
        uses = Counter(pin.url for pin in pins)
        named = [pin for pin in pins if pin.url and "@" not in pin.url and uses[pin.url] == 1]
        revisions = [build.sha, *(f"{pin.url}@{pin.sha}" for pin in named)]
        yield ["gclient", "sync", *(word for one in revisions for word in ("--revision", one))]
        pins = [pin for pin in pins if pin not in named]
    elif manifests:
        yield ["repo", "sync", "--detach", "--no-manifest-update"]
    elif "gitlink" in sources:
        yield ["git", *_UPDATE]
    for pin in pins:
        git = ["git", "-C", pin.path]
        yield [*git, "fetch", *(["origin"] if pin.submodule else ["--", pin.url or ""]), pin.sha]
        yield [*git, "checkout", "--detach", pin.sha]
        if "DEPS" not in sources:
            yield [*git, *_UPDATE]


def _is_checked_out(pin: Override) -> bool:
    return pin.source in ("gitlink", "DEPS", "manifest")
