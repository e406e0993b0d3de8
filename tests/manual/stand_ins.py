"""Small histories with the names and the shape of the real ones that the manual asks about."""

from pathlib import Path

from tests.support.gitiles import GitRepository
from tests.support.histories import Repo

ALAN, ROB = "Alan Donovan <alan@example.org>", "Rob Findley <rob@example.org>"


def serve(host, folder: Path) -> dict[str, str]:
    """Returns the stand-in for each real ID."""

    def served(name: str) -> Repo:
        repo = Repo(folder / f"{name.replace('/', '-')}.git")
        host.add(name, GitRepository(repo))
        return repo

    iree = served("iree-org/iree")
    iree.tag("v3.1.0", iree.commit()), iree.tag("v3.2.0", iree.commit("Release IREE\n"))
    return (
        _go(served("tools"), served("mod"))
        | _dawn(served("dawn"), served("angle/angle"))
        | _boringssl(served("boringssl"))
    )


def _go(tools: Repo, mod: Repo) -> dict[str, str]:
    """A fix with its pick, one with its port, and a roll of a module."""
    first, rolled, last = mod.commits(3)
    mod.tag("v0.19.0", first), mod.tag("v0.20.0", last)
    module = "module golang.org/x/tools\n\nrequire golang.org/x/mod {}\n"
    base = tools.commit("Mend a data race\n", {"go.mod": module.format("v0.19.0")}, author=ALAN)
    tools.tag("gopls/v0.15.1", base), tools.tag("v0.23.0", base)
    message = "Update the prompt's link\n\nFixes golang/go#63883\n"
    files = {"gopls/internal/server/prompt.go": "const link = mended\n"}
    tools.tag("gopls/v0.16.0", fix := tools.commit(message, files, author=ROB))
    picked = f"{message}\n(cherry picked from commit {fix})\n"
    pick = tools.commit(picked, files, parents=[base], branch="release", author=ROB)
    tools.tag("gopls/v0.15.2", pick)
    tools.tag("v0.24.0", tools.commit("Roll x/mod\n", {"go.mod": module.format("v0.20.0")}))
    files = {"playground/socket/socket.go": "origin\nis\nchecked\nhere\n"}
    tools.commit("Port it\n", files, parents=[base], branch="release-branch.go1.2")
    ported = tools.commit("Check it\n", files, parents=[base], branch="release-branch.go1.3")
    ids = {"ca94c9663f": fix, "3d0528640b": ported, "d1f873e3c1": rolled}
    return ids | {"--after 166": "--after 3"}


def _dawn(dawn: Repo, angle: Repo) -> dict[str, str]:
    """A roll of two commits, of which the first breaks the build."""
    header, deps = (
        "src/compiler/translator/ImmutableString.h",
        "deps = {{'third_party/angle': '{}'}}",
    )
    pin = "https://chromium.googlesource.com/angle/angle@"
    lines = "".join(f"int line{number};\n" for number in range(102))
    before = angle.commit(files={header: lines})
    culprit = angle.commit("Add a conversion\n", {header: f"{lines}operator string();\n"})
    old = dawn.commit(files={"DEPS": deps.format(pin + before)})
    good = dawn.commit()
    roll = dawn.commit("Roll ANGLE\n", {"DEPS": deps.format(pin + angle.commit())})
    ids = {"a3dce2d997": old, "d4efaa9b78": good, "a309d15a64": roll, "8c0dae388b": culprit}
    return {real: sha[:10] for real, sha in (ids | {"3216ec3c32": dawn.commit()}).items()}


def _boringssl(repo: Repo) -> dict[str, str]:
    """A release before a flaw, one with it, and one with its fix."""
    ids = []
    for number, check in enumerate(("size > room", "size > room + 16", "size + tag > room")):
        ids.append(repo.commit(files={"aead.cc": f"int seal() {{\n  if ({check}) return 0;\n}}\n"}))
        repo.tag(f"0.{number}.0", ids[-1])
    return {"763ee6408c": ids[1], "580f428ff": ids[2]}
