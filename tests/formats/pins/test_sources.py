"""Each source of pins, as Git, gclient and repo read it."""

import subprocess
from functools import cache

import pytest

from worker import limits
from worker.formats.pins import Change, Layout, Learnt, Reader, Unread, Unwatched, pin_file
from worker.formats.pins.gitmodules import Gitlinks
from worker.formats.pins.layouts import GITLINK, SYMLINK
from worker.formats.values import blob_id

URL = "https://git.example.org/team/top"
A, B = "a" * 40, "b" * 40
FILE = 0o100644


def pins_of(files, gitlinks=(), *, whole=True, links=(), folders=(), rules=(), url=URL, instead=()):
    contents = {p: text.encode() if isinstance(text, str) else text for p, text in files.items()}
    entries = {p: (SYMLINK if p in links else FILE, blob_id(c)) for p, c in contents.items()}
    blobs = {blob: contents[path] for path, (_, blob) in entries.items()}
    entries |= {path: (GITLINK, sha) for path, sha in dict(gitlinks).items()}
    stored = cache(lambda version: pin_file(version.syntax, blobs[version.blob]))
    reader = Reader(url, rules, Learnt(instead=dict(instead)))
    while True:
        layout = Layout(reader.watch.keep(entries), whole, reader.watch, folders=list(folders))
        try:
            return reader.pin_set(layout, stored)
        except Unwatched as unwatched:
            reader = reader.having_learnt(unwatched.pattern, {})


def plainly(found):
    assert found.problems == {}
    return {path: (pin.url, pin.revision) for path, pin in found.pins.items()}


def manifest(body, default='revision="refs/tags/r1"'):
    head = f'<remote name="o" fetch=".."/><default remote="o" {default}/>'
    return f"<manifest>{head}{body}</manifest>"


MODULES = """; a comment
[submodule "other name"]   # another
\tPATH = "third party/a" ; why
  url=https://git.example.org/a.git
[core]
\turl = no
[Submodule "b"] path = b
\tshallow
[submodule "b"]
\turl = https://git.example.org/\\
b#c
[submodule.c]
\tpath = "c#\\"d"
\turl = git@git.example.org:c
"""


def test_gitmodules_are_read_as_git_reads_them():
    listed = subprocess.run(
        ["git", "config", "--file", "-", "-z", "--get-regexp", r"^submodule\..*\.(path|url)$"],
        input=MODULES,
        text=True,
        capture_output=True,
        check=True,
    )
    values = dict(row.split("\n") for row in listed.stdout.split("\0") if row)
    expected = {v: values[k[:-4] + "url"] for k, v in values.items() if k.endswith(".path")}
    assert len(expected) == 3
    assert {path: m["url"] for path, m in Gitlinks().parse(MODULES).items()} == expected


@pytest.mark.parametrize(
    ("written", "url"),
    [
        ("../near.git", "https://git.example.org/team/near.git"),
        ("./inner", f"{URL}/inner"),
        ("../../../../elsewhere.example/x", "https://git.example.org/elsewhere.example/x"),
        ("https://me:se/cret@git.example.org/x", "https://git.example.org/x"),
    ],
)
def test_a_submodules_url_is_made_absolute_and_loses_its_password(written, url):
    found = pins_of({".gitmodules": f'[submodule "x"]\npath=x\nurl={written}\n'}, {"x": A, "y": B})
    assert plainly(found) == {"x": (url, A), "y": (None, B)}


DEPS = f"""
vars = {{'git': 'https://git.example.org', 'root': 'src', 'a': '{A}', 'base': '{{git}}/base',
        'on': True, 'plain': Str('{B}')}}
deps = {{
  Var('root') + '/sum': Var('git') + '/sum.git' + '@' + Var('a'),
  '{{root}}/dict': {{'url': '{{base}}/dict@{{plain}}', 'condition': 'on and not off'}},
  'src/ssh': 'git@git.example.org:ssh@refs/tags/v1',
  'src/cipd': {{'packages': [{{'package': 'x/${{{{platform}}}}'}}], 'dep_type': 'cipd'}},
  'src/gcs': {{'dep_type': 'gcs', 'bucket': 'b', 'objects': []}},
  'src/off': None,
  'beside': '/beside@{A.upper()}',
}}
deps_os = {{'win': {{'src/win': 'https://git.example.org/win@v1.2'}}}}
recursedeps = ['src/sum', ('src/win', 'DEPS')]
hooks = [{{'pattern': '\\.', 'action': ['python3', Var('unknown')]}}]
"""


@pytest.mark.parametrize(
    "saved",
    [DEPS.encode(), DEPS.replace("\n", "\r\n").encode("utf-8-sig"), DEPS.encode("utf-16")],
    ids=["plain", "windows", "utf-16"],
)
def test_deps_are_built_from_sums_and_variables(saved):
    found = pins_of({"DEPS": saved})
    assert plainly(found) == {
        "sum": ("https://git.example.org/sum.git", A),
        "dict": ("https://git.example.org/base/dict", B),
        "ssh": ("git@git.example.org:ssh", "refs/tags/v1"),
        "win": ("https://git.example.org/win", "v1.2"),
        "../beside": ("https://git.example.org/team/beside", A),
    }
    assert {path for path, pin in found.pins.items() if pin.nested == "DEPS"} == {"sum", "win"}


@pytest.mark.parametrize(
    ("written", "folders", "paths"),
    [
        (["core/ext/lib"], ["core"], ["core/ext/lib"]),
        (["src/ext/lib"], ["core"], ["ext/lib"]),
        (["src/src/testing"], ["src"], ["src/testing"]),
        (["src", "src/ext/addon"], [], ["src", "src/ext/addon"]),
    ],
)
def test_the_first_folder_goes_only_if_it_is_the_checkouts_own(written, folders, paths):
    found = pins_of({"DEPS": f"deps = {dict.fromkeys(written, 'u')}"}, folders=folders)
    assert list(found.pins) == paths


@pytest.mark.parametrize(
    "value",
    [
        f"Var('at') % 'lib' + '@{A}'",
        f"'%s@%s' % (Var('at') % 'lib', '{A}')",
        f"Var('at') % 'lib' + '@refs/heads/x:{A}'",
        f"Var('at') % 'lib' + '/@{A}'",
        f"'/lib@{A}'",
    ],
)
def test_each_of_gclients_spellings_gives_the_same_pin(value):
    text = f"vars = {{'at': 'https://git.example.org/team/%s'}}\ndeps = {{'lib': {value}}}"
    assert plainly(pins_of({"DEPS": text})) == {"lib": ("https://git.example.org/team/lib", A)}


def test_a_password_in_a_variable_is_not_kept():
    text = "vars = {'p': 'secret'}\ndeps = {'a': 'https://me:{p}@h/a@v1'}\nrecursedeps = ['a']"
    assert "secret" not in repr(pins_of({"DEPS": text}))


def test_submodules_carry_gclients_settings_where_they_rule():
    files = {
        "DEPS": "git_dependencies = 'SUBMODULES'",
        ".gitmodules": '[submodule "a"]\npath=a\nurl=u\n'
        "gclient-recursedeps=true\ngclient-condition=x",
    }
    (pin,) = pins_of(files, {"a": A}).pins.values()
    assert (pin.revision, pin.nested, pin.unless) == (A, "DEPS", '$."x".holds == false')


def test_a_manifest_below_gerrits_plugin_stays_there():
    plugin = "https://git.example.org/r/plugins/gitiles"
    found = pins_of({"default.xml": manifest('<project name="x"/>')}, url=f"{plugin}/manifest")
    assert found.pins["x"].url == f"{plugin}/x"


def test_relative_paths_are_kept_whole():
    found = pins_of({"DEPS": "use_relative_paths = True\ndeps = {'src/a': 'u'}"})
    assert list(found.pins) == ["src/a"]


@pytest.mark.parametrize(
    "code",
    [
        "open(PATH, 'w')\ndeps = {GOOD}",
        "deps = {GOOD, 'src/bad': open(PATH, 'w').name}",
        "vars = {'v': open(PATH, 'w').name}\ndeps = {GOOD, 'src/bad': Var('v')}",
        "deps = {GOOD, f'{open(PATH, chr(119))}': 'u'}",
        "vars = {'v': 'x'}\ndeps = {GOOD, 'src/bad': '{v.__class__}'}",
        "vars = {'v': '{v}'}\ndeps = {GOOD, 'src/bad': '{v}'}",
    ],
)
def test_code_in_deps_is_reported_and_does_not_run(tmp_path, code):
    code = code.replace("GOOD", f"'src/a': 'u@{A}'").replace("PATH", f'"{tmp_path}/ran"')
    found = pins_of({"DEPS": code})
    assert list(tmp_path.iterdir()) == []
    assert found.pins["a"].revision == A
    assert "at line" in (found.problems.get("DEPS") or found.pins["bad"].problem)


def test_variables_that_double_are_stopped():
    doubled = ", ".join(f"'v{n + 1}': '{{v{n}}}{{v{n}}}'" for n in range(40))
    found = pins_of({"DEPS": f"vars = {{'v0': 'x', {doubled}}}\ndeps = {{'a': '{{v40}}'}}"})
    assert "2,048 characters" in found.pins["a"].problem


def test_a_pin_in_both_deps_and_a_gitlink_is_one_and_needs_no_whole_tree():
    files = {
        "DEPS": f"deps = {{'src/a': 'https://git.example.org/a@{A}'}}",
        ".gitmodules": '[submodule "a"]\npath=a\nurl=https://git.example.org/a',
    }
    assert plainly(pins_of(files, {"a": B})) == {"a": ("https://git.example.org/a", A)}
    assert pins_of(files, whole=False) == pins_of(files, {"a": B})
    files["DEPS"] += "\ngit_dependencies = 'SUBMODULES'"
    assert pins_of(files, {"a": B}).pins["a"].revision == B
    with pytest.raises(Unread):
        pins_of(files, whole=False)


def test_a_manifest_adds_up_its_includes_removals_and_defaults():
    found = pins_of(
        {
            "default.xml": "real.xml",
            "real.xml": manifest(
                f"""<remote name="far" fetch="https://far.example/x/" revision="{B}"/>
                <project name="a" path="one"><project name="in"/></project>
                <project name="gone"/> <project name="b" remote="far"/>
                <include name="sub/more.xml" revision="refs/tags/r2"/>"""
            ),
            "sub/more.xml": f"""<manifest><remove-project name="gone"/><project name="c"/>
                <extend-project name="a" revision="{A}"/></manifest>""",
        },
        links=["default.xml"],
    )
    assert plainly(found) == {
        "one": ("https://git.example.org/a", A),
        "one/in": ("https://git.example.org/a/in", "refs/tags/r1"),
        "b": ("https://far.example/x/b", B),
        "c": ("https://git.example.org/c", "refs/tags/r2"),
    }


def test_later_extensions_of_a_project_win_and_spare_later_projects():
    found = pins_of(
        {
            "default.xml": manifest(
                f"""<remote name="far" fetch="https://far.example" revision="refs/tags/far"/>
                <project name="a" path="1"/> <project name="a" path="2"/> <project name="b"/>
                <extend-project name="a" path="1" revision="{B}"/>
                <extend-project name="a" revision="{A}"/>
                <extend-project name="a" path="2" dest-path="moved" remote="far"/>
                <extend-project name="b" remote="far"/> <project name="a" path="3"/>"""
            )
        }
    )
    assert plainly(found) == {
        "1": ("https://git.example.org/a", A),
        "moved": ("https://far.example/a", A),
        "b": ("https://far.example/b", "refs/tags/r1"),
        "3": ("https://git.example.org/a", "refs/tags/r1"),
    }


@pytest.mark.parametrize(
    "files",
    [
        {"default.xml": manifest('<project name="a"/>', 'revision="main"')},
        {"DEPS": "deps = {'a': 'https://git.example.org/a@refs/heads/main'}"},
    ],
)
def test_a_branch_pins_nothing(files):
    pin = pins_of(files).pins["a"]
    assert pin.revision is None
    assert "the branch main" in pin.problem


def test_other_xml_is_no_manifest():
    assert plainly(pins_of({"default.xml": '<settings><project name="a"/></settings>'})) == {}


MANY = range(limits.DEPENDENCIES + 1)


@pytest.mark.parametrize(
    ("path", "text", "cause"),
    [
        ("DEPS", "deps = {\n'a': ", "syntax at line 1"),
        ("DEPS", "deps = " + "(" * 5000, "syntax"),
        ("DEPS", "deps = 'a'" + "+'a'" * 100_000, "too deeply"),
        ("DEPS", "#" * (limits.PIN_FILE_BYTES + 1), "limit of 4 MiB"),
        ("DEPS", f"deps = {dict.fromkeys(map(str, MANY), 'u')}", "limit of 10,000"),
        (".gitmodules", '[submodule "a"]\n<<<<<<< HEAD\n', "line 2"),
        (".gitmodules", '[submodule "a"]\npath = a\nurl = "../a\n', "line 3"),
        ("default.xml", "<manifest>\n<project", "XML at line 2"),
        ("default.xml", '<!DOCTYPE m [<!ENTITY e "x">]><manifest>&e;</manifest>', "entity"),
        ("default.xml", manifest('<include name="default.xml"/>'), "within itself"),
        ("default.xml", manifest('<include name="no.xml"/>'), "includes no.xml, which is not"),
        ("default.xml", manifest('<project name="a"/>' * len(MANY)), "limit of 10,000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_cannot_be_read_is_named_and_costs_only_itself(path, text, cause):
    found = pins_of({path: text}, {"linked": A})
    (problem,) = found.problems.values()
    assert problem.startswith(path)
    assert cause in problem
    assert list(found.pins) == ["linked"]


def test_a_layout_follows_changes_both_ways():
    before = Layout({"a": (GITLINK, A)}, True, Reader(URL).watch)
    changes = [
        Change("a", (GITLINK, A), None),
        Change("a", None, (FILE, B)),
        Change("DEPS", None, (FILE, B)),
    ]
    assert before.after(changes).entries == {"DEPS": (FILE, B)}
    assert before.after(changes).after(change.undone() for change in changes) == before
    assert before.after([Change("a/pom.xml", None, (FILE, B))]) is before
