"""Holding history's answer for one commit to its files.

Files that agree confirm it. Files that disagree overrule it only if the commit that turned them
made or undid this change, and did not just move the code or sweep it away with much else.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

from worker.db.connection import Transaction
from worker.db.contents import File, Patch
from worker.formats.edits import LITTLE, MOST, Lines, Side, State, opposite, squeezed
from worker.jobs.verdicts import Verdict
from worker.questions.by_files.change import Edit, edits_of, sides, weight
from worker.questions.by_files.reading import Check, Reading
from worker.questions.by_files.turning import FEW_LINES, HALF, Line, Turn
from worker.questions.by_files.versions import Graph, Step

_NEARLY_ALL = 0.9
_PAST_VERSIONS = 12
_SAMPLE = 40  # files to read of a tip, where one question cannot read them all

_REACHES = "SELECT (ingest.ancestry(%(ancestor)s, %(sha)s)).verdict"
_LINE_BELOW = "SELECT ingest.line_below(%(id)s, %(sha)s, 1000)"


class Proposal(NamedTuple):
    """History's answer."""

    tip: str
    status: str
    sha: str | None  # the commit that decides
    reference: str  # the commit whose patch is the change; "" if only its reverts are stored
    opposed: tuple[str, ...] = ()  # the story's commits that do the opposite of `sha`, last first
    is_guess: bool = False  # only its title ties `sha` in


class Finding(NamedTuple):
    confirmed: bool
    status: Literal["has", "partial", "reverted", "lacks"] | None = None  # None if history stands
    sha: str | None = None
    paths: Sequence[str] = ()

    def as_verdict(self, change: str, proposal: Proposal) -> Verdict:
        said = self.confirmed, self.status, self.sha, list(self.paths)
        return Verdict(change, proposal.tip, proposal.sha, *said)


Versions = Mapping[Edit, File | None]
_UNDECIDED = Finding(False)


@dataclass(frozen=True)
class _Files:
    """A change's files at one commit: those that say what history says, and the opposite."""

    edits: list[Edit]
    kept: list[Edit]
    turned: list[Edit]
    side: Side  # of the turned ones
    is_sample: bool = False  # there were too many to read them all

    def share(self, edits: Sequence[Edit]) -> float:
        return weight(edits) / weight(self.edits)

    def overrule(self, sha: str | None, *, whole: bool) -> Finding:
        if whole:
            return Finding(True, "has" if self.side == "new" else "reverted", sha)
        without = self.turned if self.side == "old" else self.kept
        return Finding(True, "partial", sha, sorted(edit.path for edit in without))


class Judge:
    def __init__(self, tx: Transaction, repository_id: int, graph: Graph, reading: Reading) -> None:
        self._tx, self._graph, self._reading = tx, graph, reading
        self._edits = cache(lambda sha: edits_of(tx, graph, reading, sha))
        self._lines_in = cache(lambda file: frozenset(squeezed(reading[file].data)))
        self._past: set[str] = set()
        self._reaches = cache(lambda old, new: bool(tx.value(_REACHES, ancestor=old, sha=new)))
        self._line_below = cache(lambda sha: int(tx.value(_LINE_BELOW, id=repository_id, sha=sha)))
        self._lines_of = cache(
            lambda sha: {diff.path: Lines.of(diff) for diff in reading[Patch(sha)].diffs()}
        )

    def check(self, proposal: Proposal) -> Check[Finding | None]:
        """None if it was not worth the requests."""
        if not proposal.reference:
            return _UNDECIDED
        yield [Patch(proposal.reference)]
        files = yield from self._look(proposal, self._edits(proposal.reference))
        if files is None:
            return None
        if files.turned:
            found = yield from self._dispute(proposal, files)
            return found._replace(confirmed=False) if files.is_sample else found
        if not files.kept or files.is_sample:
            return _UNDECIDED
        if proposal.status == "has":
            return Finding(files.share(files.kept) >= _NEARLY_ALL)
        return Finding(True, "lacks" if proposal.status == "unknown" else None)

    def look_for_port(self, proposal: Proposal) -> Check[Finding | None]:
        """As `check`, but None at once if the tip has few of the change's lines. That takes only
        the change's patch, and versions that serve many changes."""
        yield [Patch(proposal.reference)]
        edits = self._edits(proposal.reference)
        versions = {edit: edit.versions.at(edit.versions.steps(proposal.tip)) for edit in edits}
        to_read = {edit: file for edit, file in versions.items() if file and edit.diff}
        yield to_read.values()
        present = weight(
            edit for edit in edits if not (edit in to_read or (edit.diff and edit.lines.added))
        )
        for edit, file in to_read.items():
            lines = self._lines_in(file)
            present += (
                len(edit.lines.added & lines) + len(edit.lines.removed - lines) + (not edit.lines)
            )
        return (yield from self.check(proposal)) if present >= HALF * weight(edits) else None

    def _look(self, proposal: Proposal, edits: list[Edit]) -> Check[_Files | None]:
        expected: Side = "new" if proposal.status == "has" else "old"
        versions = {edit: edit.versions.at(edit.versions.steps(proposal.tip)) for edit in edits}
        if expected == "old":  # that a file is not there is no sign that it was deleted
            versions = {e: v for e, v in versions.items() if e.new_blob or _went(e, proposal)}
        if (yield from self._is_laid_out_anew(versions, proposal.tip)):
            return _Files(edits, [], [], opposite(expected))
        unread = sorted(
            (e for e in versions if e.needs_reading(versions[e])), key=lambda e: -e.weight
        )
        wanted = (file for edit in unread for file in (versions[edit], edit.after) if file)
        left_out = set(() if self._reading.can_afford(wanted) else unread[_SAMPLE:])
        versions = {edit: version for edit, version in versions.items() if edit not in left_out}
        found: dict[Edit, State] = {}
        if proposal.status == "lacks":
            if (first := self._glance(versions, proposal)) is None:
                return None
            found = yield from sides(self._reading, first)
        if proposal.status != "lacks" or "new" in found.values():
            found = yield from sides(self._reading, versions)
        # A file of which some hunks are undone is among both.
        both = {edit for edit in found if found[edit] == "both" and expected == "new"}
        kept = [edit for edit in found if found[edit] == expected or edit in both]
        turned = [edit for edit in found if found[edit] == opposite(expected) or edit in both]
        return _Files(edits, kept, turned, opposite(expected), bool(left_out))

    def _is_laid_out_anew(self, versions: Versions, tip: str) -> Check[bool]:
        """A branch may merge its files in under another folder. Then one request is enough."""
        unknown = {
            edit: file
            for edit, file in versions.items()
            if file
            and not file.blob
            and edit.old_blob
            and edit.new_blob
            and not next(x for x in edit.versions.steps(tip) if x.sha == file.commit).on_line
        }
        if not unknown:
            return False
        edit = max(unknown, key=lambda edit: edit.weight)
        yield [unknown[edit]]
        return self._reading[unknown[edit]].problem == "absent"

    def _glance(self, versions: Versions, proposal: Proposal) -> Versions | None:
        """A version from the change's own past holds no port, so it is enough to read one such.
        The file that changes least serves most refs, and the oldest refs can go without."""
        past = [
            edit
            for edit, version in versions.items()
            if edit.needs_reading(version)
            and self._is_below(next(edit.versions.steps(proposal.tip)), proposal.reference)
        ]
        known = (
            e.side_by_id(v.blob if v else None)
            for e, v in versions.items()
            if not e.needs_reading(v)
        )
        past.sort(key=lambda edit: (edit.weight < FEW_LINES, len(edit.versions.touches)))
        skipped = set(past if "old" in known else past[1:])
        if past and past[0] not in skipped and (version := versions[past[0]]):
            if len(self._past) < _PAST_VERSIONS:
                self._past.add(version.key)
            if version.key not in self._past:
                if all(edit in past for edit in versions if edit.needs_reading(versions[edit])):
                    return None
                skipped.add(past[0])
        return {edit: version for edit, version in versions.items() if edit not in skipped}

    def _is_below(self, step: Step, sha: str) -> bool:
        """Whether it is known to be an ancestor, with no walk."""
        return step.place is not None and step.place <= self._line_below(sha)

    def _dispute(self, proposal: Proposal, files: _Files) -> Check[Finding]:
        witness = max(files.turned, key=lambda e: (e not in files.kept, e.replaces, e.weight))
        states: set[State] = {"old", "both"} if witness in files.kept else {files.side}
        line = Line(self._reading, witness, proposal.tip, states)
        is_whole = not files.kept and files.share(files.turned) >= HALF
        if proposal.sha:
            own = witness.versions.at(witness.versions.steps(proposal.sha))
            if (yield from line.is_turned(own)):  # the commit never did what it says, in this file
                return self._never_done(proposal, files, is_whole=is_whole)
            start = line.first(lambda step: self._reaches(proposal.sha, step.sha))
        else:
            start = line.first(lambda step: not self._is_below(step, proposal.reference))
            if start == len(line.steps) or (yield from line.is_turned(line.at(start - 1))):
                start = 0
        place = yield from line.turning_point(start)
        if place is None:
            return _UNDECIDED
        step = line.steps[place]
        before = (yield from sides(self._reading, {witness: line.at(place - 1)}))[witness]
        if proposal.status == "unknown" and not place and step.blobs is None:  # below the cut
            return files.overrule(None, whole=True) if is_whole else _UNDECIDED
        sha = self._brought_by(step, witness, proposal)
        yield [Patch(sha)]
        turn = Turn(files.edits, witness, files.side, self._lines_of(sha))
        # A patch too large to keep may move or sweep away anything.
        if turn.moves_it() or (self._reading[Patch(sha)].problem and not witness.replaces):
            return _UNDECIDED
        if files.side == "old":  # files that have moved on may have kept their part
            is_whole = is_whole and files.share(files.turned) >= _NEARLY_ALL
        is_whole = is_whole or (not files.kept and turn.recall() >= MOST)
        if before in states:  # this merge brought the deciding commit, and dropped its work
            is_believed = is_whole or bool(files.kept and line.at(place))
        elif files.side == "old":
            is_believed = turn.undoes(whole=is_whole, directly=before is not None)
        else:
            is_old = self._is_below(step, proposal.reference) and not proposal.sha
            is_believed = turn.makes(
                files.turned, whole=is_whole, directly=before is not None, earlier=is_old
            )
        is_part = files.kept or (files.side == "old" and turn.recall() >= LITTLE)
        if not (is_believed and (is_whole or is_part)):
            return _UNDECIDED
        return files.overrule(sha, whole=is_whole)

    def _never_done(self, proposal: Proposal, files: _Files, *, is_whole: bool) -> Finding:
        if not is_whole:
            if files.kept and files.share(files.turned) >= LITTLE:
                return files.overrule(proposal.sha, whole=False)
            return Finding(bool(files.kept) and files.side == "new")
        is_at_work = any(proposal.sha in edit.versions.touches for edit in files.edits)
        if files.side == "old" and is_at_work and not proposal.is_guess:  # in a way of its own
            return _UNDECIDED
        before = next((sha for sha in proposal.opposed if self._reaches(sha, proposal.tip)), None)
        if before or files.side == "new":
            return files.overrule(before, whole=True)
        return Finding(True, "lacks")

    def _brought_by(self, step: Step, edit: Edit, proposal: Proposal) -> str:
        """For a merge, the one commit of its branch that changed the file, if there is one."""
        if step.blobs is not None or (commit := self._graph.commit(step.sha)) is None:
            return step.sha
        others = [touch for touch in edit.versions.touches.values() if not touch.on_line]
        if step.on_line and step.place:
            brought = [x for x in others if x.place and 0 < step.place - x.place < 1 << 32]
        else:
            newest = sorted((x for x in others if x.time <= step.time), key=lambda x: -x.time)[:10]
            brought = [
                touch
                for touch in newest
                if self._reaches(touch.sha, step.sha)
                and not self._reaches(touch.sha, commit.parent)
            ]
        is_one = len(brought) == 1 and brought[0].sha != proposal.sha
        return brought[0].sha if is_one else step.sha


def _went(edit: Edit, proposal: Proposal) -> bool:
    """Whether the ref's history has had the file."""
    steps = edit.versions.steps(proposal.tip)
    return proposal.sha is not None or any(step.blobs for step in steps)
