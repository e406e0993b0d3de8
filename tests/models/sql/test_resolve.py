import pytest

from tests.models.sql.asking import RESOLVE, ask, refusal


@pytest.mark.parametrize(
    "revision",
    [
        *("main", "heads/main", "refs/heads/main", "HEAD", "release-1", "v1.0", "tags/v1.1"),
        *("main~3", "main^2", "main^2~", "HEAD^^", "v1.0^{}", "v2.0^0", "v2.0~0"),
    ],
)
def test_a_name_means_what_it_does_to_git(project, draft, revision):
    expected = project.repo.git("rev-parse", f"{revision}^{{commit}}")
    assert ask(draft, RESOLVE, project.url, revision) == [expected]


def test_ids_and_positions_resolve(project, draft):
    fix = project.repo.cases["fix"]
    ids = [fix, fix.upper(), fix[:7], fix[:4].upper(), f" {fix}\n"]
    positions = ["1200345", "r1200345", "#1200345", "refs/heads/main@{#1200345}", "main@{#1200345}"]
    for revision in ids + positions:
        assert ask(draft, RESOLVE, project.url, revision) == [fix], revision
    assert ask(draft, RESOLVE, project.url, "1") == [project.repo.cases["pick"]]


@pytest.mark.parametrize(
    "revision",
    ["nothing", "f" * 40, "%", "", "#9", "9" * 19, "9" * 30, "main^3", "main~99", "v1@{#1200345}"],
)
def test_what_is_not_stored_is_an_error_that_names_it(project, draft, revision):
    assert f"'{revision}'" in refusal(draft, "P0002", RESOLVE, project.url, revision)


def test_an_ambiguous_revision_is_an_error_that_offers_the_choices(project, draft):
    root, fix = project.repo.cases["root"], project.repo.cases["fix"]
    twin = fix[:8] + "0" * 32
    draft.execute("UPDATE ingest.commits SET sha = %s WHERE sha = %s", [twin, root])
    draft.execute("UPDATE ingest.refs SET name = 'refs/tags/main' WHERE name = 'refs/tags/v1.0'")
    draft.execute("UPDATE ingest.commit_positions SET number = 1200345 WHERE number = 1")
    for revision, choices in {
        fix[:8]: [twin, fix],
        "main": ["refs/tags/main", "refs/heads/main"],
        "1200345": ["refs/heads/main@{#1200345}", "refs/branch-heads/1@{#1200345}"],
    }.items():
        message = refusal(draft, "P0003", RESOLVE, project.url, revision)
        assert all(choice in message for choice in choices)
        assert len({ask(draft, RESOLVE, project.url, choice)[0] for choice in choices}) == 2


def test_another_repositorys_commits_do_not_resolve(project, draft):
    draft.execute("SELECT git.enqueue('https://example.org/other', 'main')")
    for revision in (project.repo.tip(), project.repo.tip()[:8], "1200345", "main"):
        refusal(draft, "P0002", RESOLVE, "https://example.org/other", revision)


def test_a_repository_goes_by_any_form_of_its_url_or_by_its_name(project, draft):
    for repository in (f"{project.url}.git/", project.url.removeprefix("http://"), "team/project"):
        assert ask(draft, RESOLVE, repository, "main") == [project.repo.tip()]
    assert "/nowhere" in refusal(draft, "P0002", RESOLVE, "https://example.org/nowhere", "main")
    draft.execute("SELECT git.enqueue('https://example.org/team/project', 'main')")
    assert ask(draft, RESOLVE, "team/project", "main") == [project.repo.tip()]  # it holds nothing
    draft.execute(
        "INSERT INTO ingest.repository_tallies SELECT id, 1 FROM ingest.repositories"
        " WHERE url = 'https://example.org/team/project'"
    )
    assert "several" in refusal(draft, "P0003", RESOLVE, "team/project", "main")
