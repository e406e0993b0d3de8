"""The test Gitiles serves files, gitlinks and trees as the real server was recorded to."""

import json
import lzma
import re
import subprocess
import sys

from tests.support.gitiles import GitRepository
from tests.support.gitiles.test_server import get
from tests.support.shared import SHARED, needs_shared

HEADERS = ("X-Gitiles-Error", "X-Gitiles-Object-Type", "X-Gitiles-Path-Mode", "Content-Type")


@needs_shared
def test_answers_equal_the_recordings(host, tmp_path):
    subprocess.run([sys.executable, SHARED / "gitiles/make_pinned.py", tmp_path], check=True)
    host.add("pinned", GitRepository(tmp_path / "pinned.git"))
    with lzma.open(SHARED / "gitiles/recordings-files.jsonl.xz") as lines:
        recordings = list(map(json.loads, lines))
    assert len(recordings) == 29
    for recording in recordings:
        reply, name = get(host, recording["request"]), recording["name"]
        assert reply.status == recording["status"], name
        for header in HEADERS:
            assert reply.headers[header] == recording["headers"].get(header), name
        if recording["body"] is not None:
            expected = re.sub(r"http://127\.0\.0\.1:\d+", host.url, recording["body"])
            assert reply.body.decode() == expected, name
