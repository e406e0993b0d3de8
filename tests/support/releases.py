"""A small history in the shapes that fixes take in ANGLE and golang/tools. See `repo.cases`."""

import hashlib

from tests.support.histories import START, Repo


def footers(title: str, review: int) -> str:
    change_id = hashlib.sha1(title.encode()).hexdigest()
    return f"Change-Id: I{change_id}\nReviewed-on: https://review.example.org/c/r/+/{review}\n"


def releases(repo: Repo) -> Repo:
    repo.commit("Begin\n", {"vulkan/draw.cc": "0\n", "gl/rows.cc": "0\n"}, case="root")
    for name in ("m144", "m148", "m149", "m150", "m151", "gopls-15"):
        repo.branch(name, repo.tip())
    _picks_that_say_nothing(repo)
    _reverted_and_relanded_on_branches(repo)
    _one_revert_of_four(repo)
    _two_releases(repo)
    return repo


def _picks_that_say_nothing(repo: Repo) -> None:
    title, files, kept = "Account for base instance", {"vulkan/draw.cc": "1\n"}, START - 9

    def land(case, subject, branch="main", body="", files=files, author_time=kept):
        text = f"{subject}\n\n{body}{footers(case, 100 + len(repo.cases))}"
        return repo.commit(text, files, branch=branch, author_time=author_time, case=case)

    fix = land("fix", title)
    land("stacked", "Another change, written at the same time", files={"vulkan/draw.cc": "2\n"})
    land("namesake", title, "m151", files={"elsewhere.cc": "1\n"})
    land("fix-148", f"M148: {title}", "m148")
    land("fix-149", f"[M149] {title}", "m149")
    land("fix-144", f"[M144-LTS] {title}", "m144", f"(cherry picked from commit {fix})\n\n")
    subject, body = 'Revert "[M144-LTS] Account for..."', "Revert submission 8051310\n\n"
    land("unfix-144", subject, "m144", body, {"vulkan/draw.cc": "0\n"}, None)


def _reverted_and_relanded_on_branches(repo: Repo) -> None:
    on, off = {"gl/rows.cc": "1\n"}, {"gl/rows.cc": "0\n"}
    rows = repo.commit("Pack rows\n", on, case="rows")
    for branch in ("m150", "m151"):
        title = f"[{branch.upper()}] Pack rows"
        text = f"{title}\n\n(cherry picked from commit {rows})\n"
        pick = repo.commit(text, on, branch=branch, case=f"pick-{branch}")
        text = f'Revert "{title}"\n\nThis reverts commit {pick}.\n'
        revert = repo.commit(text, off, branch=branch, case=f"revert-{branch}")
        text = f'Reland "{title}"\n\nThis reverts commit {revert}.\n'
        repo.commit(text, on, branch=branch, case=f"reland-{branch}")


def _one_revert_of_four(repo: Repo) -> None:
    names = [f"part-{number}" for number in range(4)]
    shas = [repo.commit(f"Add {name}\n", {name: "1\n"}, case=name) for name in names]
    text = "Revert 4 changes\n\n" + "".join(f"This reverts commit {sha}.\n\n" for sha in shas)
    repo.commit(text, dict.fromkeys(names), case="revert-4")
    repo.commit('Reland "Add part-2"\n', {"part-2": "2\n"}, case="part-2-again")


def _two_releases(repo: Repo) -> None:
    link = {"server/prompt.go": "1\n"}
    body = "Bug: b/330910097\n" + footers("link", 570677)
    repo.tag("gopls/v0.15.1", repo.tip("gopls-15"))
    repo.commit(f"Update the link\n\n{body}", link, case="link")
    text = f"[gopls-release-branch.0.15] Update the link\n\n{body.replace('570677', '570598')}"
    pick = repo.commit(text, link, branch="gopls-15", case="link-15")
    for name in ("gopls/v0.15.2-pre.1", "gopls/v0.15.2", "gopls/v0.15.10"):
        repo.tag(name, pick)
    text = f"Enable tokens\n\n{footers('tokens', 579337)}"
    repo.commit(text, {"settings/a.go": "1\n"}, case="tokens")
    text = "Hover: <b>*bold*</b> [x](y) \x1b[2J\n\nBug: chromium:330910097, v8:12\n"
    repo.commit(text, {"server/hover.go": "1\n", "settings/a.go": "2\n"}, case="hover")
    text = 'Revert "Enable tokens"\n\nThis reverts CL 579337.\n'
    repo.tag("gopls/v0.16.0", repo.commit(text, {"settings/a.go": "3\n"}, case="no-tokens"))
