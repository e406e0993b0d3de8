"""Histories with rolls for `bisect`, and what Git says that a build of one holds."""

import random
from functools import cache
from pathlib import Path

from tests.support.superprojects import SOURCES, Project


def straight_superproject(host, folder: Path, seed: int, size: int = 12) -> Project:
    """No merges: rolls, rollbacks and rolls landed again, two levels deep."""
    chance = random.Random(seed)

    def grown(name: str, size: int, below: dict[str, Project], source="gitlink") -> Project:
        project, places = Project(host, folder, f"{name}-{seed}"), dict.fromkeys(below, 0)
        lines = {path: list(theirs.parents) for path, theirs in below.items()}
        for number in range(size + 1):
            for path, line in lines.items():
                if number and chance.random() < 0.35:
                    step = chance.randint(-len(line) // 4, len(line) // 2)
                    places[path] = min(max(places[path] + step, 0), len(line) - 1)
                elif not number:
                    places[path] = chance.randrange(len(line) // 3)
            recursed = source == "DEPS"
            pins = {
                p: below[p].at(lines[p][n], source, recursed=recursed) for p, n in places.items()
            }
            project.commit(pins)
        return project

    middle = grown("middle", size, {"inner": grown("inner", 2 * size, {})})
    below = {"third_party/middle": middle, "third_party/leaf": grown("leaf", 2 * size, {})}
    return grown("top", size, below, SOURCES[seed % len(SOURCES)])


@cache
def _history(project: Project, sha: str) -> frozenset[str]:
    return frozenset(project.between(None, sha))


def commits_in(project: Project, sha: str, pins: dict[str, str], prefix: str = "") -> set[str]:
    """Of every repository in the checkout, with these paths at other commits than their pins."""
    found = set(_history(project, sha))
    for path, pin in project.pins[sha].items():
        found |= commits_in(pin.project, pins.get(prefix + path, pin.sha), pins, f"{prefix}{path}/")
    return found
