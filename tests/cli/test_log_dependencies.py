"""`log --deps`, from nothing stored."""

from tests.support.gitiles import Gitiles
from tests.support.superprojects import Project


def test_log_opens_what_paths_name_through_mirrors_and_says_what_it_cannot(cluster, host, tmp_path):
    with Gitiles() as mirror:
        top, near = (Project(host, tmp_path, name) for name in ("top", "near"))
        far = Project(mirror, tmp_path, "org/far")
        n = [near.commit(files={path: "x"}) for path in ("a", "docs/b", "net/c")]
        f = [far.commit(), far.commit(message="<b>Far</b> \x1b[2J\n")]
        github = {"url": "git@github.com:org/far.git"}
        old = top.commit({"x/near": near.at(n[0]), "x/far": far.at(f[0], **github)})
        top.commit({"x/near": near.at(n[1]), "x/far": far.at(f[1], **github)})
        new = top.commit({"x/near": near.at(n[2]), "x/added": near.at(n[0], url="../added")})
        command = "log", top.span(old, new), "--deps"

        answer = cluster.json(*command, "--path", "x/near/net", "--format", "json")
        assert [(e["sha"], e["rolled_by"]) for e in answer["entries"]] == [(n[2], new)]

        text = cluster.run(*command, status=1).stdout
        assert f"\nx/near {n[0][:10]}..{n[2][:10]}, in 2 rolls\n  {n[2][:10]}" in text
        assert "Not expanded: x/far (its host is not allowed; add github.com to" in text
        assert "GITILES_INGEST_ALLOWED_HOSTS, or name a mirror in GITILES_INGEST_MIRRORS" in text
        assert mirror.requests == []

        cluster.set(MIRRORS=f"https://github.com/={mirror.url}/")
        assert cluster.json(*command, "--path", "x/near", "--format", "json")["entries"]
        assert mirror.requests == []
        markdown = cluster.run(*command, "--format", "markdown").stdout
        assert f"  - [`{f[1][:10]}`]({far.url}/+/{f[1]})" in markdown
        assert "Not expanded: x/added" in markdown
        assert "<b>" not in markdown and "\x1b" not in markdown

        asked = len(host.requests) + len(mirror.requests)
        assert cluster.run(*command, "--format", "markdown").stdout == markdown
        assert len(host.requests) + len(mirror.requests) == asked
