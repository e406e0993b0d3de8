"""`log --deps` and `carried` on real histories, held to Git: python -m benchmarks.dependencies DIR

DIR has bare clones of the default branches of google/angle, KhronosGroup/SPIRV-Tools,
iree-org/iree and openxla/stablehlo, named angle.git, SPIRV-Tools.git, iree.git and stablehlo.git.
They are served on loopback. Every other dependency is refused without a request.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.measuring import measured
from tests.support.gitiles import Gitiles, GitRepository
from tests.support.postgres import running_postgres

MIRRORED = {
    "SPIRV-Tools": "https://chromium.googlesource.com/external/github.com/KhronosGroup/SPIRV-Tools",
    "stablehlo": "https://github.com/iree-org/stablehlo",
}
RANGES = [
    ("angle", "5ddc382124ef", "204fa645c41b", "third_party/spirv-tools/src", "SPIRV-Tools"),
    ("iree", "9ed4a4ec7e67", "d055923f4828", "third_party/stablehlo", "stablehlo"),
]
FIX, ROLLS = "113784c9cf", [("c766bee312", True), ("2dd31b48a9", False), ("7a10e91580", True)]


def git(clone: Path, *arguments: str) -> list[str]:
    return subprocess.check_output(["git", "-C", clone, *arguments], text=True).split()


def twice(cluster, host: Gitiles, *command: str) -> dict:
    for name in ("cold", "again"):
        with measured(host) as figures:
            answer = json.loads(cluster.run(*command, status=None).stdout)
        print(f"  {name}: {figures.seconds:.1f} s, {figures.requests} requests")
    return answer


def main(folder: Path) -> None:
    with Gitiles() as host, running_postgres() as postgres, postgres.cluster() as cluster:
        clones = {name: folder / f"{name}.git" for name in ("angle", "iree", *MIRRORED)}
        urls = {name: host.add(name, GitRepository(clone)) for name, clone in clones.items()}
        cluster.set(MIRRORS=",".join(f"{url}={urls[name]}" for name, url in MIRRORED.items()))
        for top, old, new, path, theirs in RANGES:
            print(f"log {top} {old}..{new} --deps")
            span = f"{urls[top]}/+log/{old}..{new}"
            answer = twice(cluster, host, "log", span, "--deps", "--format", "json")
            pins = git(clones[top], "rev-parse", f"{old}:{path}", f"{new}:{path}")
            listed = [entry for entry in answer["entries"] if entry["dependency"] == path]
            if [e["sha"] for e in listed] != git(clones[theirs], "rev-list", "..".join(pins)):
                sys.exit(f"{path} differs from Git.")
            credited = sum(entry["rolled_by"] is not None for entry in listed)
            print(f"  {len(answer['dependencies'])} dependencies moved")
            print(f"  {path}: {len(listed)} commits, as in Git; {credited} with their roll")

        with measured(host) as figures:
            if cluster.start("ingest", urls["angle"]).popen.wait():
                sys.exit("ANGLE could not be crawled.")
        print(f"ingest angle: {figures}\ncarried {FIX}")
        answer = twice(cluster, host, "carried", FIX, "--in", urls["angle"], "--json")
        if [(roll["sha"][:10], roll["added"]) for roll in answer["rolls"]] != ROLLS:
            sys.exit(f"Wrong rolls: {answer}")
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
