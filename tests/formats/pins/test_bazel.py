"""Bazel's files, in the shapes that TensorFlow, JAX and others give them."""

import pytest

from tests.formats.pins.test_sources import A, B, pins_of, plainly

HUB = "https://github.com/team/lib"
CACHE = "https://storage.googleapis.com/mirror.tensorflow.org/github.com/team/lib"
MACRO = f'''"""Imports lib."""
load("//third_party:repo.bzl", "tf_http_archive")

def repo(name):
    COMMIT = "{A}"
    tf_http_archive(
        name = name,
        strip_prefix = "lib-" + COMMIT,
        urls = [
            "{CACHE}/archive/{{commit}}.tar.gz".format(commit = COMMIT),
            "{HUB}/archive/{{commit}}.tar.gz".format(commit = COMMIT),
        ],
    )
'''


def test_a_macro_goes_by_its_folder_and_not_by_the_caches_copy():
    assert plainly(pins_of({"third_party/lib/workspace.bzl": MACRO})) == {
        "third_party/lib": (HUB, A)
    }


@pytest.mark.parametrize(
    ("arguments", "revision"),
    [
        (f'url = "{HUB}/archive/" + C + ".zip"', A),
        (f'urls = ["{HUB}/archive/%s.tar.gz" % C]', A),
        (f'urls = ["%s/archive/%s.tar.gz" % ("{HUB}", C)]', A),
        (f'urls = tf_mirror_urls("{HUB}/archive/{{}}.tar.gz".format(C))', A),
        (f'urls = ["{CACHE}/archive/{A}.zip"]', A),
        (f'urls = ["https://mirror.bazel.build/github.com/team/lib/archive/{A}.zip"]', A),
        (f'url = "https://codeload.github.com/team/lib/tar.gz/{A}"', A),
        (f'url = "{HUB}/archive/refs/tags/v1.2.tar.gz"', "refs/tags/v1.2"),
        (f'url = "{HUB}/archive/v1.2.zip"', "v1.2"),
        (f'url = "{HUB}/+archive/{A}/folder.tar.gz"', A),
        (f'url = "{HUB}/-/archive/{A}/lib-{A}.tar.gz?token=secret"', A),
        (f'remote = "{HUB}", commit = C', A),
        (f'remote = "{HUB}", tag = "v1"', "refs/tags/v1"),
    ],
)
def test_a_url_or_a_remote_gives_the_repository_and_its_revision(arguments, revision):
    text = f'C = "{A}"\nmaybe(rule, name = "lib", {arguments})'
    assert plainly(pins_of({"WORKSPACE.bazel": text})) == {"lib": (HUB, revision)}


def test_includes_and_loaded_constants_are_followed():
    found = pins_of(
        {
            "MODULE.bazel": 'include("//deps:x.MODULE.bazel")',
            "deps/x.MODULE.bazel": f'git_override(module_name="a", remote="{HUB}", commit="{A}")',
            "third_party/b/revision.bzl": f'B_COMMIT = "{B}"',
            "third_party/b/workspace.bzl": 'load("//third_party/b:revision.bzl", "B_COMMIT")\n'
            f'def repo():\n  archive(name = "b", url = "{HUB}/archive/%s.zip" % B_COMMIT)',
        }
    )
    assert plainly(found) == {"a": (HUB, A), "b": (HUB, B)}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (f'url = "{HUB}/releases/download/v1/lib-1.tar.gz"', "release's archive"),
        (f'remote = "{HUB}", branch = "main"', "the branch main"),
        ('url = open("/etc/passwd").read()', "write a rule"),
        (f'url = "{HUB}/archive/{{0.__class__}}.zip".format(unknown)', "no ID or ref"),
    ],
)
def test_what_names_no_commit_is_no_failure(arguments, cause):
    (pin,) = pins_of({"WORKSPACE": f'rule(name = "lib", {arguments})'}).pins.values()
    assert (pin.revision, pin.harmless) == (None, True)
    assert cause in pin.problem


def test_a_commit_that_is_also_checked_out_is_listed_once():
    files = {
        "DEPS": f"deps = {{'third_party/lib': '{HUB}.git@{A}'}}",
        "WORKSPACE": f'git_repository(name = "lib", remote = "{HUB}", commit = "{A}")',
    }
    assert {path: pin.twin for path, pin in pins_of(files).pins.items()} == {
        "third_party/lib": False,
        "lib": True,
    }
