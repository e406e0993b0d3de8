"""docs/tutorial.md runs as printed, from an empty home, against a small stand-in for its host."""

import re
import subprocess
import sys
from pathlib import Path

from tests.support.cluster import PATIENCE, bare_environment
from tests.support.gitiles import GitRepository

TUTORIAL = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text()
ANA, BO = "Ana <ana@example.org>", "Bo <bo@example.org>"


def blocks(languages):
    return re.findall(rf"```({languages})\n(.*?)```", TUTORIAL, re.DOTALL)


def test_the_tutorial_gives_a_range_a_fixs_releases_and_a_dataframe(host, repo, tmp_path):
    repo.tag("gopls/v0.15.1", base := repo.commit(author=ANA))
    message, files = "Mend the cache\n\nFixes golang/go#123\n", {"cache.go": "mended\n"}
    repo.tag("gopls/v0.16.0", fix := repo.commit(message, files, author=BO))
    picked = f"{message}\n(cherry picked from commit {fix})\n"
    pick = repo.commit(picked, files, parents=[base], branch="release", author=BO)
    repo.tag("gopls/v0.15.2", pick)
    url = host.add("tools", GitRepository(repo))
    env = bare_environment(tmp_path) | {"GITILES_INGEST_RATE": "0"}
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"

    def run(language, code):
        code = code.replace("https://go.googlesource.com/tools", url).replace("ca94c9663f", fix)
        assert "https://" not in code
        program = ["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]
        result = subprocess.run(
            [*program, code], cwd=tmp_path, env=env, capture_output=True, timeout=PATIENCE
        )
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout.decode()

    listed, notes, releases, _, authors, frame = (run(*block) for block in blocks("sh|python"))

    assert [line.split()[0] for line in listed.splitlines()] == [pick[:10]]
    assert "https://github.com/golang/go/issues/123" in notes and pick in notes
    assert blocks("text")[0][1] in releases
    assert re.findall(r"^(\w+) +(\d+)$", authors, re.MULTILINE) == [("Bo", "2"), ("Ana", "1")]
    assert frame.splitlines()[1].split() == ["0", pick, "Bo", "Mend", "the", "cache"]
