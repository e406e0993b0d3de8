from tests.web.client import queued, watch

A, B = "a" * 40, "b" * 40


def test_targets_on_watched_and_allowed_hosts_get_a_job_id_each_in_order(server):
    watch(server.cluster, "https://git.example/app")
    targets = [
        "https://allowed.example/lib",
        A,
        f"https://GIT.example:443/a/x.git/+log/{A}..{B}",
        A,
    ]
    answer = server.post("/enqueue", {"targets": targets, "repo": "https://git.example/app"})
    ids = sorted(set(answer.json["jobs"]))
    jobs = dict(zip(ids, queued(server.cluster), strict=True))
    assert answer.status == 202
    assert [jobs[id_] for id_ in answer.json["jobs"]] == [
        ("crawl", "https://allowed.example/lib"),
        ("commit", f"https://git.example/app/+/{A}"),
        ("range", f"https://git.example/x/+log/{A}..{B}"),
        ("commit", f"https://git.example/app/+/{A}"),
    ]
    assert server.cluster.value("SELECT state FROM git.job_status(%s)", ids[0]) == "pending"


def test_it_takes_the_options_of_the_command(server):
    def ledger():
        return server.cluster.rows("DELETE FROM ingest.jobs RETURNING kind, options")

    host = "https://allowed.example"
    targets = [f"{host}/group", f"{host}/lib/+/{A}"]
    flags = "--ref main --ref release/ --since 2024-01-31T09:00+01:00 --patches --all-repos"
    server.cluster.run("enqueue", *targets, *flags.split(), "--exclude", "group/old-*")
    by_command = ledger()
    options = {"refs": ["main", "release/"], "since": "2024-01-31T09:00+01:00", "patches": True}
    options["exclude"] = ["group/old-*"]
    assert server.post("/enqueue", {"targets": targets, "all_repos": True, **options}).status == 202
    assert ledger() == by_command
    assert dict(by_command)["index"]["since"] == 1706688000
    answer = server.post("/enqueue", {"targets": ["https://other.example"], "all_repos": True})
    assert (answer.status, ledger()) == (403, [])
