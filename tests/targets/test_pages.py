import pytest

from worker.errors import TargetError
from worker.targets import (
    CommitTarget,
    HistoryTarget,
    RangeTarget,
    RepositoryTarget,
    parse_target,
)
from worker.targets.pages import link

SHA = "fad3272286528b8a491085183434c5ad4b59ab92"
HUB, LAB = "https://github.com/a/tools", "https://gitlab.com/group/commit/tools"
OWN = "https://code.example.org/team/tools"

PASTED = {
    HUB: RepositoryTarget(HUB),
    "www.github.com/a/tools.git": RepositoryTarget(HUB),
    f"{HUB}/tags": RepositoryTarget(HUB),
    f"{HUB}/commit/{SHA}?diff=split#diff-1": CommitTarget(HUB, SHA),
    f"{HUB}/commit/{SHA}.patch": CommitTarget(HUB, SHA),
    f"{HUB}/pull/12/commits/{SHA}": CommitTarget(HUB, SHA),
    f"{HUB}/blob/{SHA}/src/a.cc#L3": CommitTarget(HUB, SHA),
    f"{HUB}/releases/tag/v1.2": CommitTarget(HUB, "refs/tags/v1.2"),
    f"{HUB}.git@{SHA}": CommitTarget(HUB, SHA),
    f"{HUB}@refs/tags/v1": CommitTarget(HUB, "refs/tags/v1"),
    f"{HUB}/compare/v1.0...release/2.x": RangeTarget(HUB, "v1.0", "release/2.x"),
    f"{HUB}/compare/v1..{SHA}.diff": RangeTarget(HUB, "v1", SHA),
    f"{HUB}/+log/v1..v2": RangeTarget(HUB, "v1", "v2"),
    f"{HUB}/commits/main/": HistoryTarget(HUB, "main"),
    f"{HUB}/tree/main": HistoryTarget(HUB, "main"),
    LAB: RepositoryTarget(LAB),
    f"{LAB}/-/commit/{SHA}": CommitTarget(LAB, SHA),
    f"{LAB}/-/compare/v1...v2?from_project_id=7": RangeTarget(LAB, "v1", "v2"),
    f"{LAB}/-/commits/main?ref_type=heads": HistoryTarget(LAB, "main"),
    f"{LAB}/-/tags/v1": CommitTarget(LAB, "refs/tags/v1"),
    f"{OWN}/-/commit/{SHA}": CommitTarget(OWN, SHA),
    f"{OWN}/commit/{SHA}": CommitTarget(OWN, SHA),
    f"{OWN}/commits/{SHA}": CommitTarget(OWN, SHA),
    f"{OWN}/compare/v1...v2": RangeTarget(OWN, "v1", "v2"),
    f"{OWN}/tree/main": RepositoryTarget(f"{OWN}/tree/main"),
}


@pytest.mark.parametrize("text", PASTED)
def test_a_forges_page_is_a_target(text):
    assert parse_target(text) == [PASTED[text]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{HUB}/pull/12", "code review"),
        (f"{LAB}/-/merge_requests/12", "code review"),
        (f"{HUB}/issues/12", "not a page that names commits"),
        (f"{HUB}/compare/main...fork:topic", "two revisions of one repository"),
        (f"{HUB}/compare/topic", "two revisions of one repository"),
    ],
)
def test_a_page_that_names_no_commits_is_refused(text, cause):
    with pytest.raises(TargetError, match=cause):
        parse_target(text)


@pytest.mark.parametrize(
    ("repository", "site", "commit", "span"),
    [
        (HUB, "GitHub", f"commit/{SHA}", "compare/v1...v2"),
        (LAB, "GitLab", f"-/commit/{SHA}", "-/compare/v1...v2"),
        (OWN, "Gitiles", f"+/{SHA}", "+log/v1..v2"),
    ],
)
def test_links_lead_to_the_hosts_own_pages(repository, site, commit, span):
    assert link(repository, "commit", SHA) == (site, f"{repository}/{commit}")
    assert link(repository, "range", "v1..v2") == (site, f"{repository}/{span}")


def test_an_address_that_shows_gitiles_gets_its_links_though_none_has_answered():
    sure = ["https://go.googlesource.com/tools", "https://gitlab.example.org/plugins/gitiles/app"]
    links = [link(url, "commit", SHA, no_gitiles=[*sure, OWN]) for url in (*sure, OWN)]
    assert links == [*(("Gitiles", f"{url}/+/{SHA}") for url in sure), None]
