"""What a chaos run ingests: one crawl, and waves of single IDs and of clones."""

import random
import tempfile
from pathlib import Path

from tests.support.gitiles import Generated, Gitiles, GitRepository
from tests.support.gitiles.source import OneBranch
from tests.support.histories import Repo


class Workload:
    def __init__(self, host: Gitiles, crawled: OneBranch, ids: int):
        other = Generated(4 * ids, files=3, seed=1)
        self.crawled, url = host.add("crawled", crawled), host.add("other", other)
        fork = host.add("fork", crawled)
        host.prerender()
        # Neighbours share requests, distant IDs go alone, and the rest race the crawl.
        quarter = ids // 4
        self.ids = [
            *(f"{url}/+/{sha}" for sha in other.shas[:quarter] + other.shas[ids::12][:quarter]),
            *(f"{self.crawled}/+/{sha}" for sha in crawled.shas[-quarter:]),
            *(f"{fork}/+/{sha}" for sha in crawled.shas[:: len(crawled.shas) // quarter]),
        ]
        self._folder = tempfile.TemporaryDirectory()
        host.serves_git, host.git_only = True, tuple(f"cloned{n}" for n in range(ids // 25))
        self.clones = []
        for number, name in enumerate(host.git_only):
            repo = Repo(Path(self._folder.name, name))
            repo.now += number
            repo.commits(15)
            self.clones.append(host.add(name, GitRepository(repo)))

    def waves(self, count: int, chance: random.Random) -> list[list[str]]:
        """Each ID is asked for once, and some a second time."""
        ids = self.ids + chance.sample(self.ids, len(self.ids) // 20)
        runs = [ids[start : start + 25] for start in range(0, len(ids), 25)]
        runs += [[url] for url in self.clones]
        chance.shuffle(runs)
        return [[id_ for run in runs[n::count] for id_ in run] for n in range(count)]
