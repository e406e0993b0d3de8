"""Repositories that pin others, and what Git says that a range of one holds."""

import random
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from tests.support.gitiles import GitRepository
from tests.support.histories import GITLINK, Repo

SOURCES = ("gitlink", "DEPS", "manifest")


@dataclass(frozen=True)
class Pin:
    project: "Project"
    sha: str
    source: str = "gitlink"
    url: str | None = None  # if it is not the project's own
    revision: str | None = None  # if it is not written as the ID
    recursed: bool = False


class Project:
    """A served repository that remembers what each of its commits pins, by path."""

    def __init__(self, host, folder: Path, name: str):
        self.name = name
        self.repo = Repo(folder / f"{name}.git")
        self.url = host.add(name, GitRepository(self.repo))
        self.pins: dict[str | None, dict[str, Pin]] = {None: {}}
        self.parents: dict[str, list[str]] = {}
        self._written: dict[str | None, dict] = {None: {}}

    def commit(self, pins=None, *, parents=None, branch="main", files=None, message=None) -> str:
        """`pins` are changes to the first parent's; None drops one."""
        if parents is None:
            parents = [tip] if (tip := self.repo.tip(branch)) else []
        first = next(iter(parents), None)
        now = {path: pin for path, pin in (self.pins[first] | (pins or {})).items() if pin}
        written = _files(now)
        changes = dict.fromkeys(self._written[first]) | written
        changes |= {f"source/{len(self.parents)}.txt": self.name} if files is None else files
        message = message or f"{self.name} {len(self.parents)}\n"
        sha = self.repo.commit(message, changes, parents=parents, branch=branch)
        self.pins[sha], self.parents[sha], self._written[sha] = now, parents, written
        return sha

    def commits(self, count: int) -> list[str]:
        return [self.commit() for _ in range(count)]

    def at(self, sha: str, source: str = "gitlink", **more) -> Pin:
        return Pin(self, sha, source, **more)

    def between(self, old: str | None, new: str | None) -> list[str]:
        return self.repo.git("rev-list", new, *[f"^{old}"] * bool(old)).split() if new else []

    def span(self, old: str, new: str) -> str:
        return f"{self.url}/+log/{old}..{new}"


def _files(pins: dict[str, Pin]) -> dict:
    links, deps, projects = ({p: x for p, x in pins.items() if x.source == s} for s in SOURCES)
    files = {path: (GITLINK, pin.sha) for path, pin in links.items()}
    if links:
        files[".gitmodules"] = "".join(
            f'[submodule "at {path}"]\n\tpath = {path}\n'
            f"\turl = {pin.url or f'../{pin.project.name}.git'}\n"
            for path, pin in links.items()
        )
    if deps:
        entries = {
            f"src/{path}": f"{pin.url or pin.project.url}@{pin.revision or pin.sha}"
            for path, pin in deps.items()
        }
        recursed = [f"src/{path}" for path, pin in deps.items() if pin.recursed]
        files["DEPS"] = f"deps = {entries}\nrecursedeps = {recursed}\n"
    if projects:
        files["default.xml"] = (
            '<manifest><remote name="o" fetch="."/><default remote="o"/>'
            '<include name="parts/projects.xml"/></manifest>'
        )
        rows = (
            f'<project path="{path}" name="{pin.project.name}" '
            f'revision="{pin.revision or pin.sha}"/>'
            for path, pin in projects.items()
        )
        files["parts/projects.xml"] = f"<manifest>{''.join(rows)}</manifest>"
    return files


def expected_rows(top: Project, old: str, new: str, prefix="", scope="all") -> Counter:
    """The dependencies' rows of git.log: repository, sha, dependency, rolled_by, removed."""
    before, after = (_by_project(top, sha, scope) for sha in (old, new))
    rows: Counter = Counter()
    for project in before.keys() | after.keys():
        path, pin = after.get(project) or before[project]
        path = path if pin.source == "DEPS" else prefix + path  # as src/PATH starts at the top
        if project not in before or project not in after:
            rows[None, None, path, None, False] += 1
            continue
        start = before[project][1].sha
        rolls = _rolls(top, old, new, project)
        for removed, span in ((False, (start, pin.sha)), (True, (pin.sha, start))):
            for sha in project.between(*span):
                rows[project.url, sha, path, rolls.get((sha, removed)), removed] += 1
        deeper = _scope_below(top, new, pin)
        rows += expected_rows(project, start, pin.sha, f"{path}/", deeper)
    return rows


def _scope_below(top: Project, sha: str, pin: Pin) -> str | None:
    """Which source of the dependency's own pins counts."""
    has_deps = any(other.source == "DEPS" for other in top.pins[sha].values())
    if pin.recursed:
        return "all"
    return "gitlink" if pin.source == "manifest" or not has_deps else None


def _by_project(top: Project, sha: str | None, scope="all") -> dict[Project, tuple[str, Pin]]:
    return {
        pin.project: (path, pin)
        for path, pin in top.pins[sha].items()
        if scope in ("all", pin.source)
    }


def _rolls(top: Project, old: str, new: str, project: Project) -> dict[tuple[str, bool], str]:
    rolls = {}
    for roll in top.repo.git("rev-list", "--first-parent", "--reverse", new, f"^{old}").split():
        sides = (_by_project(top, sha).get(project) for sha in (top.parents[roll][0], roll))
        was, now = (side and side[1].sha for side in sides)
        if was != now:
            rolls |= {(sha, False): roll for sha in project.between(was, now)}
            rolls |= {(sha, True): roll for sha in project.between(now, was)}
    return rolls


def request_budget(top: Project, old: str, new: str, scope="all") -> int:
    """4 for each dependency that moved, 8 if it ever went back or sideways, and 1 for a merge."""
    both_sides = top.between(old, new) + top.between(new, old)
    budget = sum(len(top.parents[sha]) > 1 for sha in both_sides)
    before, after = (_by_project(top, sha, scope) for sha in (old, new))
    for project in before.keys() & after.keys():
        start, pin = before[project][1].sha, after[project][1]
        if start != pin.sha:
            lost = any(removed for _, removed in _rolls(top, old, new, project))
            budget += 8 if lost or project.between(pin.sha, start) else 4
            budget += request_budget(project, start, pin.sha, _scope_below(top, new, pin))
    return budget


def expected_changes(top: Project, shas: list[str]) -> set[tuple]:
    """The rows of git.dependency_changes: sha, path, old_sha, new_sha, source."""
    rows = set()
    for sha in shas:
        before, after = top.pins[next(iter(top.parents[sha]), None)], top.pins[sha]
        for path in before.keys() | after.keys():
            was, now = before.get(path), after.get(path)
            if (was and was.sha) != (now and now.sha):
                rows.add((sha, path, was and was.sha, now and now.sha, (now or was).source))
    return rows


def random_superproject(host, folder: Path, seed: int, sources=SOURCES) -> Project:
    """Rolls, rollbacks, reverted rolls, bumps in merges, moves, adds and drops, on two levels."""
    chance = random.Random(seed)

    def grown(name: str, size: int, pins: dict[str, Pin]) -> Project:
        project = Project(host, folder, f"{name}-{seed}")
        _grow(project, chance, size, pins)
        return project

    def first(project: Project, source: str, **more) -> Pin:
        return project.at(next(iter(project.parents)), source, **more)

    pins = {}
    for source in sources:
        inner = {f"in/{s}": first(grown(f"{source}-{s}", 8, {}), s) for s in {"gitlink", source}}
        middle = grown(f"{source}-middle", 12, dict(sorted(inner.items())))
        pins[f"{source}/middle"] = first(middle, source, recursed=source == "DEPS")
        pins[f"{source}/leaf"] = first(grown(f"{source}-leaf", 14, {}), source)
    return grown("top", 24, pins)


def _grow(project: Project, chance: random.Random, size: int, pins: dict[str, Pin]) -> None:
    project.commit(pins)
    for number in range(size):
        shas, tip = list(project.parents), project.repo.tip()
        change = _random_change(project.pins[tip], pins, chance, number / size)
        if chance.random() < 0.2:
            fork = chance.choice(shas[-6:])
            on_side = _random_change(project.pins[fork], pins, chance, number / size)
            side = project.commit(on_side, parents=[fork], branch=f"side-{number}")
            if chance.random() < 0.7:
                project.commit(change, parents=[tip, side])
        else:
            project.commit(change)


def _random_change(now: dict, first: dict, chance: random.Random, progress: float) -> dict:
    change = {}
    for home, start in first.items():
        path = next((path for path, pin in now.items() if pin.project is start.project), None)
        shas, dice = list(start.project.parents), chance.random()
        ahead = min(max(int(progress * len(shas)) + chance.randint(-2, 3), 0), len(shas) - 1)
        rolled = replace(start, sha=shas[ahead])
        if path is None:
            change[home] = rolled if dice < 0.5 else None
        elif dice < 0.03:
            change[path] = None
        elif dice < 0.07:
            change |= {path: None, f"{path}-moved": chance.choice([rolled, now[path]])}
        elif dice < 0.45:
            change[path] = rolled
    return change
