"""Rules of one's own: their file, and what they find."""

import pytest

from tests.formats.pins.test_sources import A, B, pins_of, plainly
from worker import limits
from worker.errors import UsageError
from worker.jobs.dependencies.readers import load_rules
from worker.settings import Settings

RULE = """# Ours
[[pin]]
repository = "https://git.example.org/team/top"
file = "tools/version.txt"
pattern = '(?P<revision>[0-9a-f]{40})'
url = "https://git.example.org/lib"
path = "lib"
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "rules.toml").write_bytes(text.encode(encoding))
        environment = {"GITILES_INGEST_PIN_RULES": str(tmp_path / "rules.toml")}
        return load_rules(Settings.from_environment(environment).pin_rules)

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_rule_finds_its_revision_however_it_was_saved(load, encoding):
    rules = load(RULE.replace("\n", "\r\n").replace('"tools', '"./tools'), encoding)
    found = pins_of({"tools/version.txt": f"{A}\n{B}\n"}, rules=rules)
    assert plainly(found) == {"lib": ("https://git.example.org/lib", A)}


def test_groups_give_many_pins_from_one_file(load):
    rules = load(r"""[[pin]]
file = "west.yml"
pattern = 'name: (?P<name>\S+)\s+revision: (?P<revision>\S+)\s+path: (?P<path>\S+)'
url = "../{name}"
""")
    text = f"- name: a\n  revision: {A}\n  path: x/a\n- name: b\n  revision: v1\n  path: x/b\n"
    found = pins_of({"west.yml": text}, rules=rules)
    assert plainly(found) == {
        "x/a": ("https://git.example.org/team/a", A),
        "x/b": ("https://git.example.org/team/b", "v1"),
    }
    assert found.notice is None


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("[[pin]]", "[pin]", "line 2; each rule must start"),
        ("[[pin]]", "[[pins]]", "`pins` at line 2"),
        ('"lib"\n', '"lib', "line 7"),
        ('path = "lib"', "path = 1", "line 7: `path` must be text"),
        ('path = "lib"', "", "line 2: `path` is missing"),
        ('path = "lib"', 'path = "{name}"', "line 7: `path` uses"),
        ("url =", "uri =", "line 6: `uri` is not one of"),
        ('url = "https://', 'url = "https://me:secret@', "line 6: `url` must hold no credentials"),
        ("?P<revision>", "", "line 5: `pattern` needs a group"),
        ("{40})", "{40}", "line 5: `pattern` is not a regular"),
        ("{40})", "{40}){9999}){9999}", "line 5: `pattern` repeats"),
        ("tools/version.txt", "../*", "line 4: `file`"),
        ("https://git.example.org/team/top", "top", "line 3"),
        ('path = "lib"', 'format = "west"', "line 7: `format` must be one of DEPS"),
    ],
)
def test_a_malformed_rule_is_refused_with_its_line(load, old, new, said):
    with pytest.raises(UsageError, match=r"rules\.toml") as refusal:
        load(RULE.replace(old, new))
    assert said in str(refusal.value) and "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [("(?P<revision>b)", "no match"), ("(?P<revision>(a|aa)+$)", "the limit of")],
)
def test_a_pattern_that_finds_nothing_or_runs_long_is_a_problem(load, monkeypatch, pattern, cause):
    monkeypatch.setattr(limits, "PATTERN_SECONDS", 0.05)
    rules = load(RULE.replace("(?P<revision>[0-9a-f]{40})", pattern))
    found = pins_of({"tools/version.txt": "a" * 80 + "!"}, rules=rules)
    assert (
        found.problems["rule"].startswith("tools/version.txt") and cause in found.problems["rule"]
    )
