"""A real history, judged by Git on its raw commits."""

import random
import re
import subprocess

import pytest

from tests.formats.conftest import Git
from tests.models.sql.asking import BETWEEN, IS_ANCESTOR, ask
from tests.support.gitiles import iree
from tests.support.shared import needs_shared

pytestmark = needs_shared


@pytest.fixture(scope="module")
def git(tmp_path_factory):
    made, corpus = Git(tmp_path_factory.mktemp("iree")), iree()
    made("init", "--template=", "--object-format=sha1")
    made.write_commits([corpus.raw(sha) for sha in corpus.shas])
    made("commit-graph", "write", "--stdin-commits", stdin=corpus.tip.encode())  # for speed
    return made


def test_subjects_and_trailers_are_gits(iree_cluster, git):
    shown = git.show(list(iree().shas), "%H", "%s", "%(trailers:only,unfold)")
    assert dict(iree_cluster.rows("SELECT sha, subject FROM git.commits")) == {
        sha: subject for sha, subject, _ in shown
    }
    expected = []
    for sha, _, block in shown:
        pairs = [line.split(": ", 1) for line in block.split("\n")[:-1]]
        kept = [pair for pair in pairs if not re.match(r"\w+: //", ": ".join(pair))]
        expected += [(sha, place, key.lower(), value) for place, (key, value) in enumerate(kept)]
    assert len(shown) == 20_387 and len(expected) > 5000
    assert sorted(iree_cluster.rows("TABLE git.trailers")) == sorted(expected)


def is_ancestor(git, old, new):
    try:
        git("merge-base", "--is-ancestor", old, new)
    except subprocess.CalledProcessError as error:
        assert error.returncode == 1
        return False
    return True


def test_200_pairs_agree_with_git(iree_cluster, git):
    shas, pick = iree().shas, random.Random(200)
    with iree_cluster.connect() as connection:
        for number in range(200):
            place = pick.randrange(len(shas))
            distance = pick.randrange(-10, 30) * [1, 1, 10, 10, 300][number % 5]
            old, new = shas[min(max(place + distance, 0), len(shas) - 1)], shas[place]
            found = ask(connection, BETWEEN, iree_cluster.repository, old, new)
            assert sorted(found) == sorted(git("rev-list", f"{old}..{new}").decode().split())
            assert ask(connection, IS_ANCESTOR, old, new) == [is_ancestor(git, old, new)]
