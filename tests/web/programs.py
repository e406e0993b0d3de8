"""Other people's programs, as judges. A test that needs an absent one skips."""

import shutil
import subprocess
import tempfile
from html.parser import HTMLParser
from xml.etree.ElementTree import Element, TreeBuilder

import pytest

from tests.support.cluster import PATIENCE

_VOID = {"meta", "link", "img", "br", "input"}


def _run(program, *arguments, input="") -> str:
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    result = subprocess.run(
        [program, *map(str, arguments)],
        input=input,
        capture_output=True,
        encoding="utf-8",
        timeout=PATIENCE,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def promtool(*arguments, input=""):
    _run("promtool", *arguments, input=input)


def in_chromium(url, seconds=1) -> Element:
    """The document as Chromium has it after so many seconds on its own, simulated, clock."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        dump = _run(
            "chromium",
            "--headless",
            "--no-sandbox",  # it cannot be had as root, or in most containers
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            f"--user-data-dir={profile}",
            f"--virtual-time-budget={seconds * 1000}",
            "--dump-dom",
            url,
        )
    return document(dump)


def document(html: str) -> Element:
    reader = _Reader()
    reader.feed(html)
    return reader.tree.close()


def text_of(element: Element) -> str:
    return " ".join("".join(element.itertext()).split())


class _Reader(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()

    def handle_starttag(self, tag, attributes):
        self.tree.start(tag, dict(attributes))
        if tag in _VOID:
            self.tree.end(tag)

    def handle_endtag(self, tag):
        self.tree.end(tag)

    def handle_data(self, data):
        self.tree.data(data)
