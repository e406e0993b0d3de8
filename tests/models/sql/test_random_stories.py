"""Every change adds a marker file and every revert removes it, so Git's trees are the oracle.

STORY_SEEDS=100 tries more histories.
"""

import os
import random
from dataclasses import dataclass

import pytest

from tests.models.sql.asking import ask, assert_pages_add_up
from tests.support.gitiles import GitRepository
from tests.support.histories import START

SEEDS = range(int(os.environ.get("STORY_SEEDS", "1")))


@dataclass
class Landed:
    sha: str
    subject: str
    body: str
    change_id: str
    review: int
    authored: int
    changes: frozenset[str]
    applies: bool
    target: "Landed | None" = None


class Saga:
    """Picks, reverts and relands on several branches, in each of the ways that ties them."""

    def __init__(self, repo, seed):
        self.repo, self.pick = repo, random.Random(seed)
        self.landed: dict[str, Landed] = {}
        self.markers = {repo.commit(): frozenset()}
        self.below = {sha: {sha} for sha in self.markers}
        self.branches, self.disputed = ["main"], set()
        moves = [self.add, self.fork, self.copy, self.revert, self.reland, self.merge]
        for _ in range(170):
            (move,) = self.pick.choices(moves, [3, 0.6, 7, 4, 4, 1])
            move(self.pick.choice(self.branches))
            if self.pick.random() < 0.2:
                repo.tag(f"v{len(self.markers)}", self.pick.choice(list(self.markers)))

    def commit(self, branch, message, after, others=(), authored=None):
        parents = [self.repo.tip(branch), *others]
        before = self.markers[parents[0]]
        files = {name: f"{name}\n" if name in after else None for name in before ^ after}
        sha = self.repo.commit(message, files, parents=parents, branch=branch, author_time=authored)
        self.markers[sha] = after
        self.below[sha] = {sha}.union(*(self.below[parent] for parent in parents))
        return sha

    def land(self, branch, subject, body, changes, applies, target=None, **kept):
        review = 1000 + len(self.markers)
        change_id = kept.get("change_id", f"I{self.pick.randbytes(20).hex()}")
        authored = kept.get("authored", START - review)
        footers = (
            f"Change-Id: {change_id}\nReviewed-on: https://review.example.org/c/r/+/{review}\n"
        )
        before = self.markers[self.repo.tip(branch)]
        after = before | changes if applies else before - changes
        message = f"{subject}\n\n{body}\n\n{kept.get('footer', '')}{footers}"
        sha = self.commit(branch, message, after, authored=authored)
        self.landed[sha] = Landed(
            sha, subject, body, change_id, review, authored, changes, applies, target
        )

    def options(self, branch, applies, present):
        """The branch's commits with that effect, whose markers are all there, or all gone."""
        tip = self.repo.tip(branch)
        return [
            one
            for one in self.landed.values()
            if one.applies == applies
            and one.sha in self.below[tip]
            and self.fits(one, tip, present)
        ]

    def fits(self, one, tip, present):
        return all((name in self.markers[tip]) == present for name in one.changes)

    def name(self, one):
        forms = [f"commit {one.sha}", f"commit {one.sha[:10]}", f"CL {one.review}"]
        return self.pick.choice(forms)

    def add(self, branch):
        name = f"marker-{len(self.markers)}"
        self.land(branch, f"Add {name}", "Why.", frozenset([name]), True)

    def fork(self, branch):
        self.branches.append(f"release-{len(self.branches)}")
        self.repo.branch(self.branches[-1], self.repo.tip(branch))

    def copy(self, branch):
        tip = self.repo.tip(branch)
        if not (fit := [x for x in self.landed.values() if self.fits(x, tip, not x.applies)]):
            return
        one = self.pick.choice([x for x in fit if not x.applies] * 3 + fit)
        subject, body, kept = self.pick.choice(
            [
                (one.subject, f"{one.body}\n\n(cherry picked from commit {one.sha})", {}),
                (one.subject, one.body, {"change_id": one.change_id}),
                (one.subject, one.body, {"footer": f"Merged-In: {one.change_id}\n"}),
                (f"[M{len(self.branches)}] {one.subject}", one.body, {"authored": one.authored}),
            ]
        )
        self.land(branch, subject, body, one.changes, one.applies, **kept)

    def revert(self, branch):
        if not (options := self.options(branch, True, True)):
            return
        one, other = self.pick.choice(options), self.pick.choice(options)
        if not one.changes & other.changes and self.pick.random() < 0.3:
            body = f"This reverts {self.name(one)}.\nThis reverts {self.name(other)}."
            self.land(branch, "Back two out", body, one.changes | other.changes, False)
            return
        named = self.pick.random() < 0.7
        body = f"This reverts {self.name(one)}." if named else "It broke the build."
        self.land(branch, f'Revert "{one.subject}"', body, one.changes, False, named and one)

    def reland(self, branch):
        if not (options := self.options(branch, False, False)):
            return
        revert = self.pick.choice(options)
        ways = [(f'Revert "{revert.subject}"', f"This reverts {self.name(revert)}.")]
        if one := revert.target:
            ways.append(("Try again", f"This is a reland of {self.name(one)}"))
            if one.subject.startswith("Add"):
                ways.append((f'Reland "{one.subject}"', "Now with a fix."))
        self.land(branch, *self.pick.choice(ways), revert.changes, True)

    def merge(self, branch):
        ours, theirs = self.repo.tip(branch), self.repo.tip(self.pick.choice(self.branches))
        bases = self.repo.git("merge-base", "--all", ours, theirs).split()
        on_ours, on_theirs = self.touched(ours, theirs), self.touched(theirs, ours)
        # Only trees can tell what is left of a change after two merges that both disputed it.
        if len(bases) == 1 and theirs not in bases and not on_ours & on_theirs & self.disputed:
            self.disputed |= on_ours & on_theirs
            base, one, other = (self.markers[sha] for sha in (bases[0], ours, theirs))
            self.commit(branch, "Merge\n", one & other | (one | other) - base, [theirs])

    def touched(self, tip, other):
        own = self.below[tip] - self.below[other]
        return {name for sha in own if sha in self.landed for name in self.landed[sha].changes}

    def tree(self, revision):
        return {
            x for x in self.repo.git("ls-tree", "--name-only", revision).split() if x != "files"
        }


def check_net(saga, connection, url, old, new):
    rows = connection.execute("SELECT sha, net FROM git.log(%s, %s, %s)", [url, old, new])
    rows = dict(rows.fetchall())
    assert set(rows) == set(saga.repo.git("rev-list", f"{old}..{new}").split())
    differing = saga.tree(old) ^ saga.tree(new)
    changes = {sha: saga.landed[sha].changes for sha in rows if sha in saga.landed}
    touched = set().union(*changes.values())
    kept = [changes[sha] for sha in changes if rows[sha]]
    assert all(names & differing for names in kept)
    assert differing & touched <= set().union(*kept)
    alone = [names for names in kept if len(names) == 1]
    assert len(alone) == len(set(alone))


@pytest.mark.parametrize("seed", SEEDS)
def test_fix_status_and_net_agree_with_the_markers_in_gits_trees(pipeline, host, repo, seed):
    saga = Saga(repo, seed)
    url = host.add("saga", GitRepository(repo))
    pipeline.ingest(url)
    refs = repo.git("for-each-ref", "--format=%(refname)").split()
    trees = {ref: saga.tree(ref) for ref in refs}
    tips = dict(zip(refs, repo.git("rev-parse", *refs).split(), strict=True))
    seen = set()
    with pipeline.connect() as connection:
        for name in sorted(set().union(*saga.markers.values())):
            members = {x.sha for x in saga.landed.values() if name in x.changes}
            asked = saga.pick.choice(sorted(x for x in members if len(saga.landed[x].changes) == 1))
            story = ask(connection, "SELECT sha FROM git.story(%s, %s)", url, asked)
            assert sorted(story) == sorted(members)
            expected = {
                ref: "has" if name in trees[ref] else "reverted" if members & below else "lacks"
                for ref in refs
                for below in [saga.below[tips[ref]]]
            }
            rows = connection.execute(
                "SELECT ref, status FROM git.fix_status(%s, %s)", [url, asked]
            )
            assert dict(rows.fetchall()) == expected
            seen.update(expected.values())
        for _ in range(8):
            check_net(saga, connection, url, *saga.pick.sample(refs, 2))
        assert_pages_add_up(connection, url, min(tips.values()), tips["refs/heads/main"], 3)
    assert seen == {"has", "reverted", "lacks"}
