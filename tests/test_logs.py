import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

from tests.support.cluster import bare_environment, eventually
from tests.support.gitiles import Generated, faults

HOSTILE = "é\x00\x07\x1b]0;title\x07\x9b2J\x7f\r\nforged\u202e"
SPEAK = f"""
import logging, warnings, billiard.util, structlog
from worker import logs
logs.configure()
text, log = {HOSTILE!r}, structlog.get_logger()
log.debug("too quiet")
log.info(text, error=text, parts=[text])
logging.getLogger("kombu").error("cannot reach %s", "redis://:" + "Secret@h/0")
billiard.util.get_logger().error("a process exited")
warnings.warn(text)
try:
    raise ValueError(text + " https://ada:" + "Secret@h/")
except ValueError:
    log.exception("unforeseen")
"""


def speak(tmp_path, stderr) -> subprocess.CompletedProcess:
    env = bare_environment(tmp_path) | {"NO_COLOR": "1"}
    return subprocess.run([sys.executable, "-c", SPEAK], env=env, stderr=stderr, check=True)


def test_every_line_is_json_whoever_speaks_and_whatever_they_say(tmp_path):
    output = speak(tmp_path, subprocess.PIPE).stderr.decode()
    lines = [json.loads(line) for line in output.splitlines()]
    assert [line["level"] for line in lines] == ["info", "error", "error", "warning", "error"]
    assert lines[0]["event"] == lines[0]["error"] == HOSTILE
    assert output.replace("\n", "").isprintable()
    assert "Secret" not in output


def test_on_a_terminal_lines_are_readable_and_controls_are_spelled_out(tmp_path):
    screen, terminal = pty.openpty()
    speak(tmp_path, terminal)
    os.close(terminal)
    shown = b""
    with os.fdopen(screen, "rb", buffering=0) as reader, suppress(OSError):  # Linux ends it so
        while data := reader.read(4096):
            shown += data
    lines = shown.decode().split("\r\n")
    assert all(map(str.isprintable, lines))
    assert r"] é\x00\x07\x1b]0;title" in lines[0] and not lines[0].startswith("{")
    assert b"Secret" not in shown


def test_a_workers_lines_name_their_job_repository_and_stage(cluster, host):
    url = host.add("project", Generated(1))
    host.inject(faults.Status(502))
    host.inject(faults.Truncated())
    cluster.set(LOG_LEVEL="debug")
    worker, _ = cluster.start_pipeline(1)
    (job,) = cluster.enqueue(f"{url}/+/HEAD")
    eventually(lambda: '"event": "done"' in worker.log())
    worker.stop()
    lines = [json.loads(line) for line in worker.log().splitlines()]
    work = [line for line in lines if line["event"] in ("request", "setback", "done")]
    assert {(line["job"], line["repository"]) for line in work} == {(job, url)}
    assert [(line["stage"], line["event"]) for line in work] == [
        ("fetch", "request"),
        ("fetch", "setback"),
        ("fetch", "request"),
        ("parse", "setback"),
        ("fetch", "request"),
        ("store", "done"),
    ]
    assert worker.output() == ""
