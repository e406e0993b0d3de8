"""What `contains` costs where it cannot read everything: python -m benchmarks.contains_limits"""

import tempfile
from pathlib import Path

from benchmarks.measuring import measured
from tests.support.gitiles import Gitiles, GitRepository
from tests.support.histories import Repo
from tests.support.postgres import running_postgres
from worker.versions import order


def text(name: str, state: str, later: object = "") -> str:
    return f"begin({name});\n{state}_way({name});\nend({name});\n" + "//\n" * 9 + f"// {later}\n"


def many_files(repo: Repo) -> str:
    """2,000 files, of which each of 20 releases changes 10 more."""
    names = [f"{number // 50}/{number}.c" for number in range(2000)]
    repo.commit(files={name: text(name, "old") for name in names})
    change = repo.commit(files={name: text(name, "new") for name in names})
    for number in range(20):
        later = {name: text(name, "new", number) for name in names[number::200]}
        repo.tag(f"v{number}", repo.commit(files=later))
    return change


def many_tags(repo: Repo) -> str:
    """30,000 tags on 3,000 commits, each with its own version of the change's file."""
    repo.commit(files={"a.c": text("a", "old")})
    change = repo.commit(files={"a.c": text("a", "new")})
    shas = [repo.commit(files={"a.c": text("a", "new", number)}) for number in range(3000)]
    tags = sorted((f"refs/tags/v{n // 10}.{n % 10}", shas[n // 10]) for n in range(30_000))
    (repo.path / "packed-refs").write_text("".join(f"{sha} {name}\n" for name, sha in tags))
    return change


def main() -> None:
    with Gitiles() as host, running_postgres() as postgres, tempfile.TemporaryDirectory() as folder:
        for build in (many_files, many_tags):
            change = build(repo := Repo(Path(folder, build.__name__)))
            url = host.add(build.__name__, GitRepository(repo))
            with postgres.cluster() as cluster:
                cluster.start("ingest", url).popen.wait()
                for when in ("cold", "again"):
                    with measured(host) as figures:
                        process = cluster.start("contains", change, "--json")
                        process.popen.wait()
                    rows = cluster.rows(
                        "SELECT ref, confirmed FROM git.contains(%s, %s)", url, change
                    )
                    confirmed = sorted((ref for ref, sure in rows if sure), key=order)
                    print(f"{build.__name__}, {when}: {figures}; of {len(rows):,} refs it confirms")
                    print(f"  {len(confirmed):,}: {' '.join(confirmed[:2])} ... {confirmed[-1]}")


if __name__ == "__main__":
    main()
