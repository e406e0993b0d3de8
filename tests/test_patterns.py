"""Before 3.11.5, Python misplaces the end of `(?:...)*+` when its last round fails halfway."""

import importlib
import pkgutil
import re
from re import _parser

import worker


def repeats_a_plain_group(node) -> bool:
    if not isinstance(node, _parser.SubPattern | list | tuple):
        return False
    if isinstance(node, tuple) and node and node[0] is _parser.POSSESSIVE_REPEAT:
        *_, body = node[1]
        is_atomic = len(body) == 1 and body[0][0] is _parser.ATOMIC_GROUP
        if not (is_atomic or body.getwidth() == (1, 1)):
            return True
    return any(map(repeats_a_plain_group, node))


def is_unsafe(pattern: re.Pattern) -> bool:
    return repeats_a_plain_group(_parser.parse(pattern.pattern, pattern.flags))


def test_the_check_tells_the_two_spellings_apart():
    assert is_unsafe(re.compile("x|(y(?:ab?c)*+)"))
    assert not is_unsafe(re.compile("x|(y(?>ab?c)*+)[ab]++"))


def test_every_possessive_group_is_atomic():
    names = [module.name for module in pkgutil.walk_packages(worker.__path__, "worker.")]
    modules = [importlib.import_module(name) for name in names if name != "worker.__main__"]
    patterns = [v for module in modules for v in vars(module).values() if isinstance(v, re.Pattern)]
    assert len(patterns) > 50
    assert list(filter(is_unsafe, patterns)) == [], "write (?>...)*+"
