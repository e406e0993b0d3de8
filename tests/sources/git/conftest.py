import pytest

from tests.support.gitiles import Gitiles, GitRepository


@pytest.fixture
def plain():
    """A host with Git's protocol alone."""
    with Gitiles(serves_gitiles=False, serves_git=True) as server:
        yield server


@pytest.fixture
def served(plain, repo):
    return plain.add("repo", GitRepository(repo))
