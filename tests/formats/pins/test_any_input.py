"""Any bytes soon give pins or a named error, and nothing that Postgres or a terminal trips on."""

import resource
from contextlib import suppress

import psutil
import pytest

from tests.formats.pins.fuzz_targets import TARGETS
from tests.formats.pins.test_sources import A, manifest, pins_of
from tests.support.fuzzing import Target, capped, generate
from worker.errors import IngestError
from worker.formats.pins import pin_file
from worker.formats.pins.gclient import Gclient
from worker.formats.pins.layouts import Watch, from_listings

LINK = f'"mode": 57344, "type": "commit", "id": "{A}", "name": "a"'


@pytest.mark.parametrize("name", TARGETS)
def test_any_file_gives_pins_or_a_problem_that_names_it(name):
    for seed in range(400):
        TARGETS[name].parse(generate(TARGETS[name], seed, 3000))


def test_any_listing_gives_a_layout_or_a_named_error():
    listing = f'{{"id": "{A}", "entries": [{{{LINK}}}]}}'.encode()
    target = Target(bytes, [listing], [bytes([c]) for c in b'"{}[],:\\0'], 300)
    for seed in range(400):
        with suppress(IngestError):
            layout = from_listings(Watch(), {"": generate(target, seed)}, None)
            assert all(len(sha) == 40 for _, sha in layout.entries.values())


def deps(variables, value, count=9_999):
    entries = "".join(
        f"'src/{number}': {value},\n".replace("§", f"{number}") for number in range(count)
    )
    return f"vars = {{{variables}}}\ndeps = {{{entries}}}"


def sum_of(term, levels):
    return f"({sum_of(term, levels - 1)}+{sum_of(term, levels - 1)})" if levels else term


FAILING = f"""'e': '', 'v': {sum_of("'{e}'", 12)} + Var('missing')"""
COSTLY = {
    "a long variable that fails": ("DEPS", deps(FAILING, "Var('v')"), "undefined variable"),
    "two million lines": ("DEPS", "a\n" * 2_000_000, "limit of 250,000"),
    "a long list": ("DEPS", "a = [" + "1," * 2_000_000 + "]", "limit of 250,000"),
    "an f-string": ("DEPS", "deps = f'" + "{a}" * 1_000_000 + "'", "has code at line 1"),
    "a long value, many times": (
        "DEPS",
        deps(f"'v': '{'é' * 2000}'", repr("{v}" * 130)),
        "2,048 characters",
    ),
    "long conditions, many times": (
        "DEPS",
        deps(f"'v': '{'a or ' * 400}'", "{'url': 'u', 'condition': '{v}b§'}"),
        "follows a branch",
    ),
    "URLs that nearly fit": (
        "WORKSPACE",
        f"u = 'https://h{'/-/archive' * 28}/'\n"
        + "".join(f"a(name='{number}', urls=[u, u, u, u])\n" for number in range(3000)),
        "names no commit",
    ),
    "one name, extended": (
        "default.xml",
        manifest(
            "".join(f'<project name="a" path="{number}"/>' for number in range(4990))
            + '<extend-project name="a" revision="main"/>' * 4990
        ),
        "the branch main",
    ),
}


@pytest.mark.parametrize("case", COSTLY)
def test_a_costly_file_is_a_problem_that_keeps_to_the_caps(case):
    path, text, cause = COSTLY[case]

    def parse(content):
        found = pins_of({path: content})
        problems = [*found.problems.values(), *(pin.problem for pin in found.pins.values())]
        assert problems and all(cause in problem for problem in problems), problems[:1]

    assert capped(parse, text.encode()).fault is None


def test_a_lack_of_memory_is_not_taken_for_a_fault_of_the_file():
    def parse(content):
        room = psutil.Process().memory_info().data + 30 * 10**6
        resource.setrlimit(resource.RLIMIT_DATA, (room, room))
        with pytest.raises(MemoryError):
            pin_file(Gclient().syntax, content)

    assert capped(parse, b"a\n" * 240_000).fault is None
