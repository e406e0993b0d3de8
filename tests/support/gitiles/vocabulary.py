"""Invented people, paths and prose for generated histories."""

import random
from functools import cache


def _words(text: str) -> list[str]:
    return text.split()


_GIVEN = _words(
    "Amara Boris Chen Dalia Emil Farah Goran Hana Ivo Jun Kiran Léa Mateo Noor Oren Priya Rui Søren"
)
_FAMILY = _words(
    "Abara Brandt Costa Dubois Eklund Fujita Gupta Haddad Ito Jansen Kovac Lind Moreau Novak "
    "Okafor Park Quiroga Rossi Sato Tran"
)
_AREAS = _words(
    "base browser cc components content device extensions gpu media mojo net printing remoting "
    "sandbox services skia sql storage tools ui"
)
_LAYERS = _words("android common core internal linux mac public renderer test win")
_NOUNS = _words(
    "account adapter animation audio binding bookmark buffer cache canvas channel client clipboard "
    "compositor config context cookie decoder dialog download encoder event filter font frame "
    "gesture handler history host image input layer layout loader manager metrics model network "
    "observer overlay parser policy process profile queue registry request scheduler session "
    "socket stream surface sync task texture thread token tracker view widget worker"
)
_VERBS = _words(
    "add avoid batch check clear disable drop enable expose fix guard inline merge move record "
    "refactor release remove rename replace reset restore reuse simplify split update validate"
)
_LINKS = _words("after before behind for from in inside on through under with without")
_SUFFIXES = (".cc", ".h", "_unittest.cc", "_impl.cc", ".mojom")
_OFFSETS = (-480, -420, -300, -240, 0, 60, 120, 330, 540, 660)
_FILES_IN_FOLDER = 25

PEOPLE = [
    (f"{given} {family}", f"{given[0]}{family}@example.org".lower(), _OFFSETS[(g + f) % 10])
    for g, given in enumerate(_GIVEN)
    for f, family in enumerate(_FAMILY)
]


@cache
def path(number: int) -> str:
    """Another for every number; near numbers share a folder."""
    folder, place = divmod(number, _FILES_IN_FOLDER)
    rest, area = divmod(folder, len(_AREAS))
    rest, layer = divmod(rest, len(_LAYERS))
    version, feature = divmod(rest, 10)
    topic = _NOUNS[(folder % 200 * 7 + feature) % len(_NOUNS)]
    stem = _NOUNS[(folder * 13 + place // len(_SUFFIXES)) % len(_NOUNS)]
    folders = f"{_AREAS[area]}/{topic}{version or ''}/{_LAYERS[layer]}"
    return f"{folders}/{topic}_{stem}{_SUFFIXES[place % len(_SUFFIXES)]}"


@cache
def sentences() -> list[str]:
    pick = random.Random(0).choice
    return [
        f"{pick(_VERBS).title()} the {pick(_NOUNS)} {pick(_NOUNS)} {pick(_LINKS)} "
        f"{pick(_NOUNS).title()}{pick(_NOUNS).title()} {pick(_LINKS)} each {pick(_NOUNS)}"
        for _ in range(8192)
    ]
