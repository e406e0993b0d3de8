"""Real bare repositories for tests, and what Git itself says about them."""

import hashlib
import io
import os
import re
import subprocess
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

FILE, EXECUTABLE, SYMLINK, GITLINK, _TREE = "100644", "100755", "120000", "160000", "40000"
AUTHOR = "Wren Writer <wren@example.org>"
COMMITTER = "Lars Lander <lars@example.org>"
START = 1_600_000_000

Text = str | bytes
# Content, or (mode, content), or (GITLINK, commit ID), or None to delete.
Files = Mapping[Text, Text | tuple[str, Text] | None]
_Entry = tuple[str, str]


def _bytes(text: Text) -> bytes:
    return text.encode() if isinstance(text, str) else text


def git_bytes(path: str | os.PathLike, *args: str, stdin: bytes = b"") -> bytes:
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "-C", os.fspath(path), *args]
    return subprocess.run(command, env=env, input=stdin, stdout=subprocess.PIPE, check=True).stdout


class Repo:
    """A new bare repository. It writes objects itself, so they are quick and may be malformed."""

    def __init__(self, path: str | os.PathLike) -> None:
        self.path = Path(path)
        self.now = START
        self.cases: dict[str, str] = {}  # commits that were given a name
        self._roots: dict[str, str] = {}
        self._trees: dict[str, dict[bytes, _Entry]] = {}
        self._kinds: dict[str, str] = {}
        for folder in ("objects", "refs/heads", "refs/tags"):
            (self.path / folder).mkdir(parents=True)
        (self.path / "config").write_text("[core]\n\trepositoryformatversion = 0\n\tbare = true\n")
        self.set_head("main")

    def __fspath__(self) -> str:
        return str(self.path)

    def git(self, *args: str, stdin: bytes = b"") -> str:
        return git_bytes(self, *args, stdin=stdin).decode(errors="replace").strip()

    def commit(
        self,
        message: Text | None = None,
        files: Files | None = None,
        *,
        parents: Sequence[str] | None = None,
        branch: str | None = "main",
        time: int | None = None,
        offset: str = "+0000",
        author_time: int | None = None,
        author_offset: str | None = None,
        author: Text | None = AUTHOR,
        committer: Text | None = COMMITTER,
        headers: Text = "",
        tree: str | None = None,
        case: str | None = None,
    ) -> str:
        """Commit `files` over the first parent's tree, and move `branch` there.

        By default the parent is the branch's tip, the clock moves on a minute, and one new file
        is added. With `branch=None` no ref moves, and the default is no parent.
        """
        self.now += 60
        number = (self.now - START) // 60
        if parents is None:
            parents = [tip] if branch and (tip := self.tip(branch)) else []
        if files is None:
            files = {f"files/{number // 50}/{number}.txt": f"{number}\n"}
        tree = tree or self._root_with(files, parents)
        time = self.now if time is None else time
        authored = time if author_time is None else author_time
        raw = f"tree {tree}\n".encode() + "".join(f"parent {p}\n" for p in parents).encode()
        raw += _person_line("author", author, authored, author_offset or offset)
        raw += _person_line("committer", committer, time, offset)
        raw += (
            _bytes(headers) + b"\n" + _bytes(f"Commit {number}\n" if message is None else message)
        )
        sha = self.write("commit", raw)
        self._roots[sha] = tree
        if branch:
            self.branch(branch, sha)
        if case:
            self.cases[case] = sha
        return sha

    def commits(self, count: int, branch: str = "main") -> list[str]:
        """Add a line of ordinary commits, and return them oldest first."""
        return [self.commit(branch=branch) for _ in range(count)]

    def tip(self, branch: str = "main") -> str | None:
        ref = _full_name(branch)
        if (self.path / ref).is_file():
            return (self.path / ref).read_text().strip()
        if (self.path / "packed-refs").exists():
            return self.git("for-each-ref", "--format=%(objectname)", f"[r]{ref[1:]}") or None
        return None

    def branch(self, name: str, sha: str) -> None:
        """Create or move a branch, or any ref if the name starts with refs/."""
        self._replace(_full_name(name), f"{sha}\n".encode())

    def delete(self, name: str) -> None:
        """Delete a branch, or any ref if the name starts with refs/."""
        self.git("update-ref", "-d", _full_name(name))

    def tag(self, name: str, target: str, message: str | None = None) -> str:
        """Make a light tag, or with a message an annotated one, and return the ref's value."""
        if message is not None:
            header = f"object {target}\ntype {self._kinds[target]}\ntag {name}\n".encode()
            tagger = _person_line("tagger", COMMITTER, self.now, "+0000")
            target = self.write("tag", header + tagger + f"\n{message}\n".encode())
        self.branch(f"refs/tags/{name}", target)
        return target

    def set_head(self, branch: str) -> None:
        self._replace("HEAD", f"ref: {_full_name(branch)}\n".encode())

    def write(self, kind: str, content: Text) -> str:
        data = b"%b %d\0%b" % (kind.encode(), len(_bytes(content)), _bytes(content))
        sha = hashlib.sha1(data).hexdigest()
        if sha not in self._kinds:
            self._replace(f"objects/{sha[:2]}/{sha[2:]}", zlib.compress(data, 1))
            self._kinds[sha] = kind
        return sha

    def _replace(self, name: str, content: bytes) -> None:
        # By a rename, as Git does: a server that is reading must never see half a file.
        # Without pathlib, which would take half the time of a commit.
        draft, path = f"{self.path}/draft", f"{self.path}/{name}"
        with io.FileIO(draft, "w") as file:
            file.write(content)
        try:
            os.replace(draft, path)  # noqa: PTH105
        except FileNotFoundError:
            Path(path).parent.mkdir(parents=True)
            Path(draft).replace(path)

    def _root_with(self, files: Files, parents: Sequence[str]) -> str:
        changes = {_bytes(path): self._entry(content) for path, content in files.items()}
        base = self._roots[parents[0]] if parents else None
        return self._tree_with(base, changes) or self.write("tree", b"")

    def _entry(self, content: Text | tuple[str, Text] | None) -> _Entry | None:
        if content is None:
            return None
        mode, data = content if isinstance(content, tuple) else (FILE, content)
        return mode, data if mode == GITLINK else self.write("blob", data)

    def _tree_with(self, base: str | None, changes: dict[bytes, _Entry | None]) -> str | None:
        entries, folders = dict(self._trees.get(base, {})), {}
        for path, entry in changes.items():
            name, slash, rest = path.partition(b"/")
            if slash:
                folders.setdefault(name, {})[rest] = entry
            else:
                entries[name] = entry
        for name, inside in folders.items():
            mode, old = entries.get(name) or (_TREE, None)
            if tree := self._tree_with(old, inside):
                entries[name] = (_TREE, tree)
            elif mode == _TREE:
                entries[name] = None
        return self._write_tree({name: entry for name, entry in entries.items() if entry})

    def _write_tree(self, entries: dict[bytes, _Entry]) -> str | None:
        if not entries:
            return None
        rows = sorted(
            (
                name + b"/" * (mode == _TREE),
                b"%b %b\0%b" % (mode.encode(), name, bytes.fromhex(id_)),
            )
            for name, (mode, id_) in entries.items()
        )
        sha = self.write("tree", b"".join(row for _, row in rows))
        self._trees[sha] = entries
        return sha


def _full_name(name: str) -> str:
    return name if name.startswith("refs/") else f"refs/heads/{name}"


def _person_line(role: str, person: Text | None, time: int, offset: str) -> bytes:
    if person is None:
        return b""
    return b"%b %b %d %b\n" % (role.encode(), _bytes(person), time, offset.encode())


def odd_repository(path: str | os.PathLike) -> Repo:
    """One commit for each thing that is hard to ingest; `.cases` has them by name."""
    repo = Repo(path)
    for add in (_odd_files, _odd_paths, _odd_merges, _odd_text, _odd_times, _odd_refs):
        add(repo)
    return repo


def _poem(word: str, lines: int = 12) -> str:
    return "".join(f"{word}, verse {n}\n" for n in range(lines))


def _odd_files(repo: Repo) -> None:
    steps: dict[str, Files] = {
        "root": {f"{word}.md": _poem(word) for word in ("ash", "elm", "fir", "oak", "yew", "bay")},
        "add-modify-delete": {"box.md": _poem("box"), "ash.md": _poem("ash", 13), "bay.md": None},
        "mode-only": {"box.md": (EXECUTABLE, _poem("box"))},
        "rename-exact": {"elm.md": None, "wood/elm.md": _poem("elm")},
        "rename-with-edit": {"fir.md": None, "wood/fir.md": _poem("fir", 14)},
        "copy": {"oak.md": None, "wood/oak-1.md": _poem("oak"), "wood/oak-2.md": _poem("oak")},
        "type-change": {"yew.md": (SYMLINK, "ash.md")},
        "submodule-add": {
            ".gitmodules": '[submodule "seed"]\n\tpath = vendor/seed\n\turl = ../seed\n',
            "vendor/seed": (GITLINK, "a" * 40),
        },
        "submodule-bump": {"vendor/seed": (GITLINK, "b" * 40)},
        "binary": {"bark.png": b"\x89PNG\0\0\xff"},
        "empty-commit": {},
    }
    for case, files in steps.items():
        repo.commit(f"Files: {case}\n", files, case=case)


def _odd_paths(repo: Repo) -> None:
    deep = "/".join(hashlib.sha256(b"%d" % n).hexdigest() for n in range(50))
    steps: dict[str, Files] = {
        "path-collision": {"über".encode("latin-1"): "one\n", "über": "other\n"},
        "path-odd": {name: name for name in ("a\tb", "a\nb", 'a"b', "a\\b", " a ", "=A1", "<i>")},
        "path-dev-null": {"dev/null": "not the device\n"},
        "path-dev-null-delete": {"dev/null": None},
        "path-long": {deep: "too long for an index\n"},
        "many-files": {f"leaves/{n}": "leaf\n" for n in range(1500)},
    }
    for case, files in steps.items():
        repo.commit(f"Paths: {case}\n", files, case=case)


def _odd_merges(repo: Repo) -> None:
    base = repo.cases["binary"]
    side, *arms = (repo.commit(parents=[base], branch=None) for _ in range(3))
    repo.cases["merge-side"] = side
    repo.commit("Merge\n", parents=[repo.tip(), side], case="merge")
    repo.commit("Merge two at once\n", parents=[repo.tip(), *arms], case="octopus")
    repo.commit("The same parent twice\n", parents=[repo.tip()] * 2, case="duplicate-parent")
    root = repo.commit("Another beginning\n", branch=None, case="second-root")
    repo.commit("Join the histories\n", parents=[repo.tip(), root], case="second-root-merge")


def _odd_text(repo: Repo) -> None:
    latin = {"message": b"Gr\xfc\xdfe\n", "author": b"J\xf6rg <joerg@example.org>"}
    steps: dict[str, dict] = {
        "empty-message": {"message": ""},
        "crlf-message": {"message": "From Windows\r\n\r\nBug: 12\r\n"},
        "nul-in-message": {"message": "Left\0right\n"},
        "control-characters": {"message": "\x1b[2Jcleared\x07\n"},
        "latin1-with-header": {**latin, "headers": "encoding ISO-8859-1\n"},
        "latin1-no-header": latin,
        "emoji-rtl": {"message": "\U0001f332 \u05e2\u05e5 \u202eback\u202c\u2028next\n"},
        "html": {"message": "<script>plant('x')</script> &lt;\n"},
        "formula": {"message": "=2+2\n", "author": "@NOW() <sheet@example.org>"},
        "empty-name": {"author": " <anonymous@example.org>"},
        "empty-email": {"author": "Offline Olga <>"},
        "missing-author": {"author": None},
        "gpgsig": {"headers": "gpgsig -----BEGIN SSH SIGNATURE-----\n \n AAAA\n -----END-----\n"},
        "notes": {},
    }
    for case, arguments in steps.items():
        repo.commit(**arguments, case=case)
    repo.commit(files={repo.cases["notes"]: "Checked afterwards.\n"}, branch="refs/notes/commits")


def _odd_times(repo: Repo) -> None:
    for name, seconds in (("1969", -3600), ("zero", 0), ("year-10000", 253_402_387_200)):
        repo.commit(author_time=seconds, case=f"time-{name}")
    offsets = {"0545": "+0545", "minus-0930": "-0930", "minus-0000": "-0000", "impossible": "+7777"}
    for name, offset in offsets.items():
        repo.commit(offset=offset, case=f"offset-{name}")
    # 01:30 on the night that Los Angeles puts its clocks back, both times.
    repo.commit(author_time=1_604_219_400, offset="-0700", case="ambiguous-hour-first")
    repo.commit(author_time=1_604_223_000, offset="-0800", case="ambiguous-hour-second")
    fork = repo.commit(case="skew-fork")
    early = repo.commit(parents=[fork], branch=None, time=START - 5000, case="skew-side")
    repo.commit(parents=[fork, early], case="skew-merge")
    # Enough slow commits that the log of skew-old..skew-new wrongly holds their common base.
    base = repo.cases["mode-only"]
    repo.branch("skew-old", base)
    for n in range(9):
        repo.commit(branch="skew-old", time=START - 9000 + n, case="skew-range-old")
    repo.commit(parents=[base], branch="skew-new", case="skew-range-new")


def _odd_refs(repo: Repo) -> None:
    root = repo.cases["root"]
    repo.commit(parents=[root], branch="topic/a+b/größe", case="odd-branch-name")
    repo.commit(parents=[root], branch="refs/changes/07/7/1", case="under-review")
    repo.tag("light", root)
    repo.tag("nested", repo.tag("annotated", repo.cases["copy"], "A release"), "A tag of a tag")
    repo.tag("blob", repo.write("blob", "a key\n"), "A tag of a blob")
    repo.tag("tree", repo.git("rev-parse", f"{root}^{{tree}}"), "A tag of a tree")
    repo.git("pack-refs", "--all")
    only_tagged = repo.commit(parents=[root], branch=None, case="only-tagged")
    repo.tag("annotated-loose", only_tagged, "Not packed, so listed without `peeled`")


def corrupt_repository(path: str | os.PathLike) -> Repo:
    """Nine commits in a line; Gitiles cannot print the time of the fifth, `.cases["corrupt"]`."""
    repo = Repo(path)
    repo.cases["before"] = repo.commits(4)[-1]
    repo.commit("From the far future\n", time=10**16, case="corrupt")
    repo.cases["after"] = repo.commits(4)[0]
    return repo


@dataclass(frozen=True)
class CommitFacts:
    """Times are seconds, and offsets minutes east as written; None where the line is absent."""

    tree: str
    parents: tuple[str, ...]
    author_time: int | None
    author_offset: int | None
    committer_time: int | None
    committer_offset: int | None


@dataclass(frozen=True)
class Facts:
    commits: dict[str, CommitFacts]
    changes: set[tuple[str, str, str]]  # (commit, A or D or M, path); none for a merge
    refs: dict[str, str]  # branches and tags by full name, peeled; only those that are commits


def git_facts(path: str | os.PathLike, *revisions: str) -> Facts:
    """What Git says of the history of `revisions`: by default, of all branches and tags."""
    shas = git_bytes(path, "rev-list", *(revisions or ("--branches", "--tags")), "--")
    return Facts(_commit_facts(path, shas), _change_facts(path, shas), _ref_facts(path))


def _commit_facts(path: str | os.PathLike, shas: bytes) -> dict[str, CommitFacts]:
    output, commits = io.BytesIO(git_bytes(path, "cat-file", "--batch", stdin=shas)), {}
    while line := output.readline():
        sha, _, size = line.split()
        header = output.read(int(size) + 1).partition(b"\n\n")[0].decode("latin-1")
        parents = tuple(re.findall(r"^parent (\w+)", header, re.MULTILINE))
        times = *_time_facts("author", header), *_time_facts("committer", header)
        commits[sha.decode()] = CommitFacts(header[5:45], parents, *times)
    return commits


def _time_facts(role: str, header: str) -> tuple[int | None, int | None]:
    match = re.search(rf"^{role} .* (-?\d+) ([+-])(\d\d)(\d\d)$", header, re.MULTILINE)
    if not match:
        return None, None
    seconds, sign, hours, minutes = match.groups()
    return int(seconds), int(sign + hours) * 60 + int(sign + minutes)


def _change_facts(path: str | os.PathLike, shas: bytes) -> set[tuple[str, str, str]]:
    command = ("diff-tree", "--stdin", "-r", "--root", "--raw", "--no-renames", "-z")
    fields, changes, sha = iter(git_bytes(path, *command, stdin=shas).split(b"\0")), set(), ""
    for field in fields:
        if field.startswith(b":"):
            status, name = chr(field[-1]), shown_path(next(fields))
            changes |= {(sha, letter, name) for letter in status.replace("T", "DA")}
        else:
            sha = field.decode()
    return changes


def shown_path(path: bytes) -> str:
    try:
        return path.decode()
    except UnicodeDecodeError:
        return path.decode("latin-1")


def _ref_facts(path: str | os.PathLike) -> dict[str, str]:
    pattern = "--format=%(objectname)^{} %(refname)"
    listing = git_bytes(path, "for-each-ref", pattern, "refs/heads", "refs/tags")
    check = "--batch-check=%(objecttype) %(objectname) %(rest)"
    rows = (
        row.decode().split(" ")
        for row in git_bytes(path, "cat-file", check, stdin=listing).splitlines()
    )
    return {name: sha for kind, sha, name in rows if kind == "commit"}
