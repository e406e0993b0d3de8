"""A running `serve` or `up` as its callers see it, and events as Gerrit sends them."""

import http.client
import json
from contextlib import closing
from datetime import timedelta
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from prometheus_client.parser import text_string_to_metric_families

from tests.support.cluster import PATIENCE, eventually
from worker.control import watches
from worker.db.connection import Database
from worker.jobs.kind import KINDS
from worker.ledger.job import Options

TOKEN = "s3cret+of/the=tests"
READ_TOKEN = "s3cret-of-readers"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
ZERO = "0" * 40


class Answer(NamedTuple):
    status: int
    text: str
    headers: http.client.HTTPMessage

    @property
    def json(self):
        return json.loads(self.text)


class Server:
    def __init__(self, cluster, command="serve", *options, token=TOKEN):
        cluster.set(API_TOKEN=token)
        self.cluster, self.token = cluster, token
        self.process = cluster.start(command, "--port", 0, *options)
        self.url = eventually(self._announced_url)
        self.port = urlsplit(self.url).port

    @property
    def bearer(self):
        return BEARER if self.token else {}

    @property
    def link(self):
        """Opens the pages in a browser."""
        return f"{self.url}?{urlencode({'token': self.token})}"

    def _announced_url(self):
        assert self.process.popen.poll() is None, self.process.log()
        lines = self.process.log().split("\n")[:-1]
        return next((json.loads(line)["url"] for line in lines if '"listening"' in line), None)

    def request(self, method, path, body=None, headers=None) -> Answer:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, PATIENCE)) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Answer(response.status, response.read().decode(), response.headers)

    def get(self, path, headers=None) -> Answer:
        """With the token, unless other headers are given."""
        return self.request("GET", path, headers=self.bearer if headers is None else headers)

    def api(self, route, **parameters) -> Answer:
        return self.get(f"/api/v1/{route}?{urlencode(parameters, doseq=True)}")

    def items(self, route, **parameters) -> list:
        """Those of every page."""
        found, after = [], ""
        while after is not None:
            answer = self.api(route, **parameters, after=after)
            assert answer.status == 200, answer.text
            found, after = found + answer.json["items"], answer.json["next"]
        return found

    def post(self, path, body, headers=BEARER) -> Answer:
        body = json.dumps(body) if isinstance(body, dict | list) else body
        return self.request("POST", path, body, headers)

    def event(self, event, query="") -> Answer:
        return self.post(f"/events/gerrit{query}", event)

    def metrics(self, headers=None) -> dict:
        """By the name without its prefix, and the labels' values in the order of their names."""
        return {
            (
                sample.name.removeprefix("gitiles_ingest_"),
                *dict(sorted(sample.labels.items())).values(),
            ): sample.value
            for family in text_string_to_metric_families(self.get("/metrics", headers).text)
            for sample in family.samples
        }


def ref_update(project, ref="refs/heads/main", new="1" * 40, old=ZERO):
    return {"oldRev": old, "newRev": new, "refName": ref, "project": project}


def ref_updated(*arguments, **named):
    update = ref_update(*arguments, **named)
    return {"type": "ref-updated", "refUpdate": update, "eventCreatedOn": 1_700_000_000}


def batch_ref_updated(project, *refs):
    return {"type": "batch-ref-updated", "refUpdates": [ref_update(project, ref) for ref in refs]}


def change_merged(project, branch="main"):
    change = {"project": project, "branch": branch, "number": 7, "status": "MERGED"}
    return {"type": "change-merged", "newRev": "1" * 40, "change": change}


def watch(cluster, url, all_repos=False, **options):
    """What `watch add --every 1d` does, without the second that it takes to start."""
    with closing(Database(cluster.settings)) as database, database.transaction() as tx:
        watches.add(tx, url, Options(**options), all_repos=all_repos, schedule=timedelta(days=1))
    return url


def settle(cluster):
    """Waits for the first crawl of every watch, and for all other work."""
    due = "SELECT count(*) FROM ingest.watches WHERE next_run_at <= now()"
    eventually(lambda: not cluster.value(due))
    cluster.wait_until_idle()


def stored_refs(cluster, url) -> dict[str, str]:
    return dict(cluster.rows("SELECT name, sha FROM git.refs WHERE repository = %s", url))


def queued(cluster) -> list[tuple[str, str]]:
    """The kind and target of every job in the ledger."""
    jobs = cluster.rows("""
        SELECT kind, url, revision, target FROM ingest.jobs j
        LEFT JOIN ingest.repositories r ON r.id = repository_id ORDER BY j.id""")
    return [(kind, KINDS[kind].describe(*names)) for kind, *names in jobs]
