"""Any bytes give pins or a named error, and nothing that Postgres or a terminal would trip on."""

from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.formats.pins.test_sources import DEPS, MODULES, A, manifest, pins_of
from worker.errors import IngestError
from worker.formats.pins import tree
from worker.text import printable

SAMPLES = {
    "DEPS": DEPS,
    ".gitmodules": MODULES,
    "default.xml": manifest(
        '<project name="a" path="b"><project name="c"/></project><include name="more.xml"/>'
        '<extend-project name="a" dest-path="d"/><remove-project path="d"/>'
    ),
}
PIECES = st.sampled_from(
    [*"\"'{}[]()<>/@:,+=\\\n\0#&", "\\0", "\\ud800", "&#27;", "**", "None", "Var(", "..", "name="]
).map(str.encode) | st.binary(max_size=8)
LINK = f'"mode": 57344, "type": "commit", "id": "{A}", "name": "a"'
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=300)


@st.composite
def damaged(draw, text):
    data = text.encode()
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        data = data[:start] + draw(PIECES) + data[start + draw(st.integers(0, 12)) :]
    return data


@SEEDED
@given(st.fixed_dictionaries({p: damaged(text) | st.binary() for p, text in SAMPLES.items()}))
def test_any_files_give_pins_or_a_problem_that_names_the_file(files):
    found = pins_of(files | {"more.xml": "<manifest/>"}, {"b": A})
    assert all(problem.startswith(tuple(SAMPLES)) for problem in found.problems.values())
    for path, pin in found.pins.items():
        assert (pin.revision is None) != (pin.problem is None)
        text = f"{path}{pin.url}{pin.revision}{pin.problem}"
        assert printable(text) == text


@SEEDED
@given(damaged(f'{{"id": "{A}", "entries": [{{{LINK}}}]}}'))
def test_any_listing_gives_a_layout_or_a_named_error(body):
    with suppress(IngestError):
        assert all(len(sha) == 40 for _, sha in tree(body, recursive=True).entries.values())
