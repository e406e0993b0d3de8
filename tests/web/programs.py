"""Other people's programs, as judges. A test that needs an absent one skips."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from html.parser import HTMLParser
from xml.etree.ElementTree import Element, TreeBuilder

import pytest
from playwright.sync_api import Browser, expect, sync_playwright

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


@contextmanager
def chromium() -> Iterator[Browser]:
    """It reaches loopback alone, also by the name ingest.test, which a page takes for remote."""
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium")
    expect.set_options(timeout=PATIENCE * 1000)
    rules = "MAP ingest.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        options = ["--no-proxy-server", f"--host-resolver-rules={rules}", "--disable-gpu"]
        yield playwright.chromium.launch(executable_path=program, args=options)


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
