"""Every question on every surface, each answer reduced to what all of them must agree on."""

import json
from dataclasses import asdict, dataclass
from functools import partial
from urllib.parse import urlencode, urljoin

import worker
from tests.support.cluster import eventually
from tests.web.client import BEARER
from tests.web.programs import document, text_of

NOT_STORED, BACKWARDS = "not stored", "backwards"


@dataclass(frozen=True)
class Show:
    repo: str
    revision: str

    def command(self):
        return ["show", self.revision, "--repo", self.repo], lambda found: found["sha"]

    def api(self):
        if "/" not in self.revision:
            return f"commits/{self.revision}", {"repo": self.repo}, lambda found: found["sha"]
        return None

    def python(self, db, fetch):
        return db.commit(self.revision, self.repo, fetch=fetch).sha

    def page(self):
        query = {"repo": self.repo, "revision": self.revision}
        return "commit/-", query, lambda page: text_of(page.find(".//*[@id='sha']"))


@dataclass(frozen=True)
class Log:
    """With its dependencies, which a page always shows. The answer is a set of short IDs."""

    repo: str
    old: str
    new: str
    paths: tuple[str, ...] = ()
    net: bool = False

    def command(self):
        arguments = ["log", f"{self.old}..{self.new}", "--repo", self.repo, "--deps"]
        arguments += [f"--path={path}" for path in self.paths] + ["--net"] * self.net
        return arguments, lambda found: self._ids(found["entries"], found["backwards"])

    def api(self):
        return "log", self._query(deps=1), lambda f: self._ids(f["items"], f["backwards"])

    def python(self, db, fetch):
        asked = {"deps": True, "paths": self.paths, "net": self.net, "fetch": fetch}
        found = db.log(self.repo, self.old, self.new, **asked)
        return self._ids(map(vars, found), found.backwards)

    def page(self):
        def read(page):
            log = page.find(".//*[@id='log']")
            rows = [row for row in log.iter("li") if row.get("class") != "context"]
            ids = {text_of(link) for row in rows for link in row.findall("a[@class='id']")}
            return BACKWARDS if BACKWARDS in text_of(log) and not ids else ids

        return "log", self._query(), read

    def _query(self, **more):
        ends = {"repo": self.repo, "old": self.old, "new": self.new}
        return ends | {"path": self.paths, "net": int(self.net), **more}

    @staticmethod
    def _ids(entries, backwards):
        ids = {entry["sha"][:10] for entry in entries if entry["sha"]}
        return BACKWARDS if backwards and not ids else ids


@dataclass(frozen=True)
class Contains:
    """The answer is each ref's status, by its short name."""

    repo: str
    revision: str

    def command(self):
        arguments = ["contains", self.revision, "--repo", self.repo]
        return arguments, lambda found: self._statuses(found["changes"][0]["refs"])

    def api(self):
        query = {"repo": self.repo, "revision": self.revision}
        return "contains", query, lambda found: self._statuses(found["items"])

    def python(self, db, fetch):
        return self._statuses(map(vars, db.contains(self.repo, self.revision, fetch=fetch)))

    def page(self):
        def read(page):
            rows = [text_of(row).split() for row in page.find(".//*[@id='refs']").iter("li")]
            return {row[1]: row[0] for row in rows} or NOT_STORED

        return "commit/-", {"repo": self.repo, "revision": self.revision, "ref": "*"}, read

    @staticmethod
    def _statuses(refs):
        return {row["ref"].split("/", 2)[2]: row["status"] for row in refs}


@dataclass(frozen=True)
class Carried:
    repo: str
    revision: str
    dependency: str

    def command(self):
        arguments = ["carried", self.revision, "--repo", self.dependency, "--in", self.repo]
        return arguments, lambda found: self._rolls(found["rolls"])

    def api(self):
        return "carried", vars(self), lambda found: self._rolls(found["rolls"])

    def python(self, db, fetch):
        found = db.carried(self.repo, self.revision, dependency=self.dependency, fetch=fetch)
        return self._rolls(map(vars, found.rolls))

    def page(self):
        return None

    @staticmethod
    def _rolls(rolls):
        return [(roll["sha"], roll["added"]) for roll in rolls]


@dataclass(frozen=True)
class Suspects:
    """The answer is the short IDs in order."""

    repo: str
    old: str
    new: str
    failure: str

    def command(self):
        arguments = ["suspects", f"{self.old}..{self.new}", "--repo", self.repo, "--failure=-"]
        return arguments, self._ids

    def api(self):
        return "suspects", vars(self), self._ids

    def python(self, db, fetch):
        return self._ids(asdict(db.suspects(*vars(self).values(), fetch=fetch)))

    def page(self):
        return None

    @staticmethod
    def _ids(found):
        return [suspect["sha"][:10] for suspect in found["suspects"]]


@dataclass(frozen=True)
class Bisect:
    """The answer is the ID of the build to test."""

    repo: str
    old: str
    new: str
    good: str

    def command(self):
        arguments = ["bisect", f"{self.old}..{self.new}", "--repo", self.repo, "--good", self.good]
        return arguments, lambda found: found["test"]["id"]

    def api(self):
        return "bisect", vars(self), lambda found: found["test"]["id"]

    def python(self, db, fetch):
        return db.bisect(self.repo, self.old, self.new, good=self.good, fetch=fetch).test.id

    def page(self):
        return None


@dataclass(frozen=True)
class Affected:
    """The answer is each ref's status, by its short name."""

    repo: str
    revision: str

    def command(self):
        return ["affected", self.revision, "--repo", self.repo], self._statuses

    def api(self):
        return "affected", vars(self), self._statuses

    def python(self, db, fetch):
        return self._statuses(asdict(db.affected(self.repo, self.revision, fetch=fetch)))

    def page(self):
        return None

    @staticmethod
    def _statuses(found):
        return Contains._statuses(found["refs"])


class Surfaces:
    """Each method gives one surface's answer, or None if that cannot ask the question."""

    NAMES = ("command", "api", "python", "page")

    def __init__(self, site, db):
        self._cluster, self._server, self._db = site.cluster, site.server, db

    def stored(self, question):
        """The one answer that all of them give without fetching."""
        answers = {name: getattr(self, name)(question, fetch=False) for name in self.NAMES}
        given = [answer for answer in answers.values() if answer is not None]
        assert len(given) >= 3 and all(answer == given[0] for answer in given), answers
        return given[0]

    def fetched(self, name, question):
        """One surface fetches, and after that all must agree with it."""
        answer = getattr(self, name)(question, fetch=True)
        answer = self.command(question, fetch=True) if answer is None else answer
        assert self.stored(question) == answer
        return answer

    def command(self, question, fetch):
        arguments, read = question.command()
        arguments += ["--json", *["--offline"] * (not fetch)]
        result = self._cluster.run(*arguments, status=None, input=getattr(question, "failure", ""))
        assert result.returncode == 0 or not fetch, result.stderr
        return read(json.loads(result.stdout)) if result.stdout else NOT_STORED

    def api(self, question, fetch):
        if not question.api():
            return None
        route, query, read = question.api()
        ask = partial(self._server.api, route, **query, fetch=int(fetch))
        if isinstance(question, Suspects):
            ask = partial(self._server.post, f"/api/v1/{route}?fetch={fetch:d}", json.dumps(query))
        while (answer := ask()).status == 202:
            self._wait_for(answer.json["jobs"][0])
        assert answer.status in (200, 404), answer.text
        return read(answer.json) if answer.status == 200 else NOT_STORED

    def python(self, question, fetch):
        try:
            return question.python(self._db, fetch)
        except worker.NotStoredError:
            return NOT_STORED

    def page(self, question, fetch):
        if not question.page():
            return None
        route, query, read = question.page()
        address = f"/{route}?{urlencode(query, doseq=True)}"
        # The commit's page shows its refs' button only once it has the commit.
        for _ in range(fetch * (1 + isinstance(question, Contains))):
            self._wait_for(self.press(address))
        answer = self._server.get(address)
        assert answer.status in (200, 404), answer.text
        return read(document(answer.text)) if answer.status == 200 else NOT_STORED

    def press(self, address):
        """The job that the page's button queues."""
        form = document(self._server.get(address).text).find(".//form[@method='post']")
        fields = {field.get("name"): field.get("value") for field in form.iter("input")}
        headers = BEARER | {"Sec-Fetch-Site": "same-origin"}
        answer = self._server.post(urljoin(address, form.get("action")), urlencode(fields), headers)
        assert answer.status == 303, answer.text
        return int(answer.headers["Location"].rpartition("job=")[2])

    def _wait_for(self, job):
        state = "SELECT state, error FROM git.job_status(%s) WHERE state <> 'pending'"
        assert eventually(lambda: self._cluster.rows(state, job)) == [("done", None)]
