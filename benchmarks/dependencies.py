"""Pins on real histories, held to Git: python -m benchmarks.dependencies DIR [PART...]

DIR has bare clones, each named NAME.git, of those in MIRRORED and of google/dawn, iree-org/iree and
golang/tools. They are served on loopback. Every other dependency is refused without a request.
The clones must have every commit that Dawn pins.
"""

import json
import os
import random
import re
import subprocess
import sys
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg

from benchmarks.measuring import measured
from tests.support.cluster import Cluster
from tests.support.gitiles import Gitiles, GitRepository
from tests.support.postgres import running_postgres

KHRONOS = (
    "https://chromium.googlesource.com/external/github.com/KhronosGroup",
    "https://github.com/KhronosGroup",
)
MIRRORED = {
    "angle": ["https://chromium.googlesource.com/angle/angle"],
    "glslang": [
        f"{start}/glslang" for start in (*KHRONOS, KHRONOS[0].replace("KhronosGroup", "google"))
    ],
    "SPIRV-Tools": [f"{start}/SPIRV-Tools" for start in KHRONOS],
    "stablehlo": ["https://github.com/iree-org/stablehlo"],
    "mod": ["https://go.googlesource.com/mod"],
}
RANGES = [
    ("angle", "5ddc382124ef", "204fa645c41b", "third_party/spirv-tools/src", "SPIRV-Tools"),
    ("iree", "9ed4a4ec7e67", "d055923f4828", "third_party/stablehlo", "stablehlo"),
    ("tools", "v0.20.0", "v0.30.0", "golang.org/x/mod", "mod"),
]
VERSION = "build_tools/llvm_version.txt"
RULE = f"""[[pin]]
file = "{VERSION}"
pattern = '(?P<revision>[0-9a-f]{{40}})'
url = "https://github.com/llvm/llvm-project"
path = "llvm"
"""
ROLLS = "SELECT sha, added FROM git.carried(%s, %s)"
LLVM = """
SELECT c.sha, p.source, p.sha FROM git.commits_of(%(url)s, 'HEAD') c, git.pins(%(url)s, c.sha) p
WHERE p.url LIKE '%%/llvm-project'
"""


@dataclass
class Bench:
    folder: Path
    host: Gitiles
    cluster: Cluster

    def url(self, name: str) -> str:
        return f"{self.host.url}/{name}"

    def git(self, name: str, *arguments: str) -> str:
        command = ["git", "-C", self.folder / f"{name}.git", *arguments]
        return subprocess.run(command, text=True, capture_output=True).stdout

    def run(self, *command: str) -> str:
        """With no limit on its time."""
        command = (*self.cluster.command, *command)
        with measured(self.host) as figures:
            ran = subprocess.run(command, env=self.cluster.env, text=True, stdout=subprocess.PIPE)
        print(f"  {' '.join(command[len(self.cluster.command) :])}: {figures}", flush=True)
        return ran.stdout


def ranges(bench: Bench) -> None:
    for top, old, new, path, theirs in RANGES:
        for _ in ("cold", "again"):
            answer = json.loads(
                bench.run("log", f"{bench.url(top)}/+log/{old}..{new}", "--deps", "--json")
            )
        pins = [_pin(bench, top, end, path) for end in (old, new)]
        listed = [entry for entry in answer["entries"] if entry["dependency"] == path]
        if [e["sha"] for e in listed] != bench.git(theirs, "rev-list", "..".join(pins)).split():
            sys.exit(f"{path} differs from Git.")
        credited = sum(entry["rolled_by"] is not None for entry in listed)
        print(f"  {len(answer['dependencies'])} dependencies moved")
        print(f"  {path}: {len(listed)} commits, as in Git; {credited} with their roll")


def _pin(bench: Bench, top: str, revision: str, path: str) -> str:
    required = re.search(rf"{path} (\S+)", bench.git(top, "show", f"{revision}:go.mod"))
    return required[1] if required else bench.git(top, "rev-parse", f"{revision}:{path}").strip()


def llvm(bench: Bench) -> None:
    """Each commit of StableHLO, from its Bazel files and by a rule."""
    url, rules = bench.url("stablehlo"), bench.cluster.home / "rules.toml"
    rules.write_text(RULE)
    written, agreed = {}, set()
    for sha in bench.git("stablehlo", "rev-list", "HEAD").split():
        written[sha] = bench.git("stablehlo", "show", f"{sha}:{VERSION}").strip()
        if bench.git("stablehlo", "grep", written[sha], sha, "--", "WORKSPACE*", "*/workspace.bzl"):
            agreed.add(sha)
    for source, due in (("bazel", agreed), ("rule", written)):
        bench.cluster.set(PIN_RULES=rules if source == "rule" else None)
        bench.run("ingest", url, "--deps")
        with bench.cluster.connect() as connection:
            rows = connection.execute(LLVM, {"url": url}).fetchall()
        found = {sha: pin for sha, by, pin in rows if by == source}
        if wrong := [sha for sha in due if found.get(sha) != written[sha]]:
            sys.exit(f"{len(wrong)} commits differ from Git, such as {wrong[0]}.")
        print(f"  {source}: {len(due):,} of {len(written):,} commits, as in Git")
    bench.cluster.set(PIN_RULES=None)


def carried(bench: Bench, names: tuple[str, ...] = ("SPIRV-Tools", "glslang", "angle")) -> None:
    """Against a search for the dependency's URL and ID in each of Dawn's versions of DEPS.

    Where that has none and leads on to other repositories, which are not served, it cannot tell.
    """
    log = bench.git("dawn", "log", "--first-parent", "--reverse", "--format=%H %ct", "HEAD")
    times = {sha: int(time) for sha, time in map(str.split, log.splitlines())}
    pins, leading_on = _pins_in_deps(bench, names)
    fixes = [("SPIRV-Tools", bench.git("SPIRV-Tools", "rev-parse", "ffaecad326").strip())]
    for name in names:
        # Until then Dawn had submodules, which a search of DEPS does not see.
        commits = bench.git(name, "rev-list", "--since=2018-09-01", "HEAD").split()
        fixes += [(name, fix) for fix in random.Random(1).sample(commits, 20)]
    dated = [(int(bench.git(n, "log", "-1", "--format=%ct", fix)), n, fix) for n, fix in fixes]
    for time, name, fix in sorted(dated, reverse=True):
        having = {fix, *bench.git(name, "rev-list", "--ancestry-path", "--all", f"^{fix}").split()}
        has = {sha: at.get(name) in having for sha, at in pins.items()}
        has |= {sha: None for sha in leading_on if name not in pins[sha]}
        target = f"{bench.url(name)}/+/{fix}"
        answer = json.loads(bench.run("carried", target, "--in", bench.url("dawn"), "--json"))
        expected: bool | None = False
        for sha, found in _statuses(list(times), pins, answer):
            expected = has.get(sha, expected)
            if found != expected and not (expected is None and times[sha] < time and not found):
                sys.exit(f"For {fix}, {sha} is {expected} in Git, and {found} in {answer}.")
        try:
            in_sql = bench.cluster.rows(ROLLS, bench.url("dawn"), fix)
        except psycopg.errors.NoDataFound:
            in_sql = None
        rolls = [(roll["sha"], roll["added"]) for roll in answer["rolls"]]
        if in_sql != (None if answer["gaps"] else rolls):
            sys.exit(f"For {fix}, git.carried has {in_sql}, and the answer is {answer}.")
        unknown = sum(gap["versions"] for gap in answer["gaps"])
        print(f"  {name} {fix[:10]}: {len(rolls)} rolls, {unknown} unknown, as in Git", flush=True)
    print(f"  {len(fixes)} commits, {len(bench.host.requests):,} requests")


def _statuses(
    line: list[str], versions: Container[str], answer: dict
) -> Iterator[tuple[str, bool | None]]:
    """Whether each first parent has the commit, by the answer. A gap lasts to the next version."""
    rolls = {roll["sha"]: roll["added"] for roll in answer["rolls"]}
    gaps = [range(line.index(gap["first"]), line.index(gap["last"]) + 1) for gap in answer["gaps"]]
    has, is_known = False, True
    for place, sha in enumerate(line):
        has = rolls.get(sha, has)
        is_known = (is_known or sha in versions) and not any(place in gap for gap in gaps)
        yield sha, has if is_known else None


def _pins_in_deps(bench: Bench, names: tuple[str, ...]) -> tuple[dict[str, dict], set[str]]:
    """By version; and the versions that have `recursedeps`."""
    shas = bench.git("dawn", "rev-list", "--first-parent", "HEAD", "--", "DEPS").split()
    pins: dict[str, dict[str, str]] = {sha: {} for sha in shas}
    pattern = rf"/({'|'.join(names)})(\.git)?@([0-9a-f]{{40}})"
    for line in bench.git("dawn", "grep", "-oP", pattern, *shas, "--", "DEPS").split():
        name, _, pin = re.search(pattern, line).groups()
        pins[line[:40]][name] = pin
    recursing = bench.git("dawn", "grep", "-l", "^recursedeps", *shas, "--", "DEPS").split()
    return pins, {line[:40] for line in recursing}


@contextmanager
def serving(folder: Path) -> Iterator[Bench]:
    with Gitiles() as host, running_postgres() as postgres, postgres.cluster() as cluster:
        for clone in folder.glob("*.git"):
            host.add(clone.stem, GitRepository(clone))
        pairs = (f"{url}={host.url}/{name}" for name, urls in MIRRORED.items() for url in urls)
        cluster.set(MIRRORS=",".join(pairs))
        yield Bench(folder, host, cluster)


if __name__ == "__main__":
    with serving(Path(sys.argv[1])) as served:
        for part in (ranges, llvm, carried):
            if part.__name__ in (sys.argv[2:] or [part.__name__]):
                print(part.__name__)
                part(served)
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
