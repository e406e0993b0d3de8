"""Each limit at its real size, through `ingest`, with a cap on every process's memory."""

import resource
import zlib

from tests.support.gitiles import Generated, GitRepository, faults
from tests.support.gitiles.messages import Answer
from worker import limits

GIGABYTE = 10**9
HISTORY = Generated(3)


class Flood(faults.Fault):
    """A body with no stated length and no end."""

    def serve(self, exchange):
        exchange.connection.socket.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
        while True:
            exchange.connection.socket.sendall(b" " * limits.MIB)


class Promise(faults.Fault):
    """A stated length past the limit, of which nothing comes."""

    def serve(self, exchange):
        exchange.send(Answer(headers={"Content-Length": str(limits.BODY_BYTES + 1)}))


def inflating_to(mebibytes: int) -> bytes:
    packer = zlib.compressobj(wbits=31)
    opening = packer.compress(b')]}\'\n{"message": "') + packer.flush(zlib.Z_FULL_FLUSH)
    return (
        opening + (packer.compress(b"x" * limits.MIB) + packer.flush(zlib.Z_FULL_FLUSH)) * mebibytes
    )


def long_message() -> str:
    return "Import\n\n" + "".join(f'Line {n}: <é> \\ "{n}"\n' for n in range(200_000))


def wide_commit(files: int) -> Generated:
    source = Generated(1, files)
    changes = source.changes(source.commits()[0])
    source.changes = lambda _: changes  # made once, and before any request
    return source


def ingest_capped(cluster, *arguments, status: int):
    cluster.forks = None  # a fork could start its workers before the cap is set
    process = cluster.start("ingest", *arguments)
    if hasattr(resource, "prlimit"):  # Linux; its workers, which start later, inherit it
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (GIGABYTE, GIGABYTE))
    assert process.wait() == status, process.log()
    assert "Traceback" not in process.log(), process.log()
    return process


def refusals(cluster, host, cases) -> None:
    """Each fault fails its own target, with these words, and a sound target beside them goes in."""
    urls = [host.add(f"case{number}", HISTORY) for number in range(len(cases) + 1)]
    for number, (fault, _) in enumerate(cases):
        host.inject(fault, lambda r, n=number: r.path.startswith(f"/case{n}/"), times=None)
    ingest_capped(cluster, *(f"{url}/+/HEAD" for url in urls), status=1)
    for error, (_, words) in zip(cluster.failures(), cases, strict=True):
        assert words in error
        assert len(error) <= limits.ERROR_CHARACTERS and error.isprintable()
    assert cluster.column("SELECT repository FROM git.repository_commits") == urls[-1:]


def test_an_answer_past_a_limit_is_refused_by_name(cluster, host):
    too_large = "larger than the limit of 256 MiB"
    cases = [
        (Flood(), too_large),
        (Promise(), too_large),
        (faults.Body(inflating_to(4096), gzipped=True), too_large),
        (faults.Body(b'{"a":' + b"[" * 5_000_000), "nested more than 64 levels"),
        (faults.Body(b'{"log":[' + b"{}," * 5_000_000 + b"{}]}"), "more values than any"),
        (faults.Redirect("?format=JSON"), "redirected more than 5 times"),
        (faults.Status(200, {"X-Padding": "x" * limits.MIB}), "cut off or malformed"),
    ]
    refusals(cluster, host, cases)


def test_an_answer_that_never_ends_is_given_up(cluster, host):
    cluster.set(REQUEST_SECONDS=1)
    words = "did not finish its answer in 1 s"
    refusals(cluster, host, [(faults.Trickle(), words), (faults.Trickle(headers=True), words)])


def test_nul_and_megabytes_of_html_make_a_short_printable_error(cluster, host):
    page = b"<html>\0\x1b[2J" + b"<p>\xff\0</p>" * 500_000
    document = b'{"commit":"%b","tree":"%b","parents":[],"message":"","tree_diff":[{"type":"%b"}]}'
    quoted = document % (b"1" * 40, b"2" * 40, b"\\u0000\\u001b[2J" + b"<p>" * 1_000_000)
    cases = [
        (faults.Status(500, body=page), "answered 500"),
        (faults.Status(404, {"X-Gitiles-Error": "\x1b[2J" * 5000}, page), "answered 404"),
        (faults.Body(page), "HTML page"),
        (faults.Body(quoted), "1" * 40),
    ]
    refusals(cluster, host, cases)


def test_a_line_past_the_limit_is_reported_and_the_rest_go_in(cluster, host, tmp_path):
    first, second = (f"{host.add('project', HISTORY)}/+/{sha}" for sha in HISTORY.commits()[:2])
    with (tmp_path / "list").open("wb") as file:
        file.write(f"{first} # ".ljust(limits.LINE_CHARACTERS, "x").encode() + b"\nxxxx")
        file.seek(GIGABYTE)  # a hole, which takes no disk
        file.write(f"\n{second}\n".encode())
    process = ingest_capped(cluster, "--from-file", tmp_path / "list", status=1)
    assert "2: the line is longer than 65536 characters" in process.log()
    assert cluster.value("SELECT count(*) FROM git.commits") == 2


def test_200_000_files_and_a_5_mb_message_are_stored_whole(cluster, host, repo):
    """In crawls, so the wide commit first overflows its page."""
    wide, message = wide_commit(200_000), long_message()
    assert len(message.encode()) > 5_000_000
    wide_id, long_id = wide.commits()[0], repo.commit(message)
    ingest_capped(cluster, host.add("wide", wide), host.add("long", GitRepository(repo)), status=0)
    assert cluster.value("SELECT message = %s FROM git.commits WHERE sha = %s", message, long_id)
    paths = "SELECT path FROM git.file_changes WHERE sha = %s ORDER BY position"
    assert cluster.column(paths, wide_id) == [
        change["old_path" if change["type"] == "delete" else "new_path"]
        for change in wide.changes(wide_id)
    ]
