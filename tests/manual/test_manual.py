"""The README, the tutorial and the how-tos run as printed, and the manual hangs together.

They run on stand-ins. With MANUAL_CLONES, a folder of bare clones that are named as on their hosts
(tools.git, angle/angle.git), they run on those, and must print the very lines that they show.
"""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from scripts import reference
from tests.manual import stand_ins
from tests.manual.following import Reader, steps, unprinted
from tests.support.gitiles import Gitiles, GitRepository

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
CLONES = os.environ.get("MANUAL_CLONES")

# For each page, what its commands must find in the stand-ins.
FOUND = {
    "README.md": [r"1\. \w+  Add a conversion", "Commits: 8 new"],
    "docs/tutorial.md": ["1 commit.", "First in gopls/v0.15.2", r"Rob Findley +2", "0 .* link"],
    "docs/howto/affected.md": [
        "affected 1, fixed 2, unaffected 1",
        r'"versions": \[\s+"0.1.0"\s+]',
    ],
    "docs/howto/backup.md": ["Restored 0 commits"],
    "docs/howto/bisect.md": [r"Test \w+\+\w+:", r"The culprit:\s+\w+  Add a conversion"],
    "docs/howto/contains.md": [r"go1\.2 +has +\w+ +files +confirmed", "golang/go#63883"],
    "docs/howto/dependencies.md": ["v0.19.0..v0.20.0, in 1 roll", "1 pin", " in .* Roll x/mod"],
    "docs/howto/deploy.md": ["Queued 1 target", "The schema is at revision"],
    "docs/howto/export.md": ["use --after 3", "count_star", "Exported to tuesday"],
    "docs/howto/feed.md": [r'"cursor": 3, "repository": "\S+/mod"'],
    "docs/howto/git-hosts.md": ["Release IREE", "prompt.go +2"],
    "docs/howto/keep-current.md": [r"/tools +every 0:10:00"],
    "docs/howto/people.md": ["Your mailmap has 1 mapping", "Taken back: Release Train"],
    "docs/howto/release-notes.md": [r"### \[golang/go#63883\]", r"link +\(Rob Findley\)"],
    "docs/howto/search.md": ["Alan Donovan +Mend a data race", "index is built"],
    "docs/howto/suspects.md": ["changes ImmutableString.h:103", "the roll to revert is"],
    "docs/howto/undo.md": [r"Removed \S+/mod, with 3 commits"],
}
PINNED = ("https://chromium.googlesource.com/angle/angle", "https://go.googlesource.com/mod")
# tests/models/sql/test_docs.py runs the first, and tests/system the commands of the others.
RUN_ELSEWHERE = {"docs/howto/cookbook.md", "docs/howto/docker.md", "docs/howto/upgrading.md"}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Gitiles(serves_git=True, git_only=("iree-org/iree",)) as host:
        for clone in Path(CLONES).rglob("*.git") if CLONES else ():
            host.add(str(clone.relative_to(CLONES).with_suffix("")), GitRepository(clone))
        yield host, {} if CLONES else stand_ins.serve(host, tmp_path_factory.mktemp("manual"))


@pytest.mark.parametrize("name", FOUND)
def test_a_page_can_be_followed_from_an_empty_database(
    name, served, postgres, cluster, monkeypatch
):
    host, spellings = served
    monkeypatch.chdir(cluster.home)
    Path("examples").symlink_to(ROOT / "examples")
    cluster.set(MIRRORS=",".join(f"{url}={host.url}{urlsplit(url).path}" for url in PINNED))
    outputs = []
    with postgres.cluster("template0") as other:
        ours = {"postgresql://git@db.example.com/git": f"'{other.database_url}'"}
        reader = Reader(cluster, host, spellings | ours)
        for language, text, shown in steps((ROOT / name).read_text()):
            outputs.append(reader.run(language, text, may_lack_dependencies=bool(CLONES)))
            assert not CLONES or unprinted(shown, outputs[-1]) == [], outputs[-1]
    transcript = "".join(outputs)
    assert CLONES or [each for each in FOUND[name] if not re.search(each, transcript)] == []


def test_every_how_to_is_run():
    names = {str(path.relative_to(ROOT)) for path in ROOT.glob("docs/howto/*.md")}
    assert names <= FOUND.keys() | RUN_ELSEWHERE


def test_the_reference_is_what_the_code_says():
    for path, text in reference.pages().items():
        assert path.read_text() == text, "Run: .venv/bin/python -m scripts.reference"


def links(page: Path) -> list[tuple[Path, str]]:
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page: Path) -> list[str]:
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_link_leads_somewhere():
    assert [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ] == []


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) - {target for target, _ in links(PAGES[0])} == set()
