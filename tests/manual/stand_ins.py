"""Small histories with the names and the shape of the real ones that the manual asks about."""

from pathlib import Path

from tests.support.gitiles import GitRepository
from tests.support.histories import Repo

ALAN, ROB = "Alan Donovan <alan@example.org>", "Rob Findley <rob@example.org>"


def serve(host, folder: Path) -> dict[str, str]:
    """Returns the stand-in for each real ID."""
    return _tools(host, folder) | _mod(host, folder)


def _served(host, folder: Path, name: str) -> Repo:
    repo = Repo(folder / f"{name.replace('/', '-')}.git")
    host.add(name, GitRepository(repo))
    return repo


def _tools(host, folder: Path) -> dict[str, str]:
    repo = _served(host, folder, "tools")
    repo.tag("gopls/v0.15.1", base := repo.commit("Mend a data race\n", author=ALAN))
    message = "Update the prompt's link\n\nFixes golang/go#63883\n"
    files = {"gopls/internal/server/prompt.go": "mended\n"}
    repo.tag("gopls/v0.16.0", fix := repo.commit(message, files, author=ROB))
    picked = f"{message}\n(cherry picked from commit {fix})\n"
    pick = repo.commit(picked, files, parents=[base], branch="release", author=ROB)
    repo.tag("gopls/v0.15.2", pick)
    files = {"playground/socket/socket.go": "origin\nis\nchecked\nhere\n"}
    repo.commit("Port it\n", files, parents=[base], branch="release-branch.go1.2")
    ported = repo.commit(
        "Require an origin\n", files, parents=[base], branch="release-branch.go1.3"
    )
    return {"ca94c9663f": fix, "3d0528640b": ported}


def _mod(host, folder: Path) -> dict[str, str]:
    _served(host, folder, "mod").commits(3)
    return {"--after 166": "--after 3"}
