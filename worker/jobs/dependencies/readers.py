"""The reader of a repository's pins, from the built-in formats and the settings' rules."""

import re
from collections.abc import Iterable
from functools import cache

from msgspec.structs import replace

from worker.db import pins
from worker.db.connection import Transaction
from worker.errors import TargetError, UsageError
from worker.formats.pins import Reader, registry, rules
from worker.settings import PREFIX, RulesFile
from worker.targets import canonical_repository
from worker.text import as_text, printable


@cache
def load_rules(file: RulesFile | None) -> list[rules.Rule]:
    """Raises UsageError, with the line, if one is malformed."""
    if file is None:
        return []
    loaded, formats = [], [each.source for each in registry.FORMATS]
    try:
        for line, rule in rules.parse(as_text(file.content).read(), formats):
            try:
                url = rule.repository and canonical_repository(rule.repository)
            except TargetError as error:
                raise rules.RuleError(f"has a faulty rule at line {line}: {error}") from None
            loaded.append(replace(rule, repository=url))
    except rules.RuleError as error:
        cause = printable(f"{file.path} {error}").rstrip(".")
        raise UsageError(f"{cause}. Mend it, or unset {PREFIX}PIN_RULES.") from None
    return loaded


def reader_of(tx: Transaction, repository_id: int) -> Reader:
    url, learnt = pins.learnt(tx, repository_id)
    own = [rule for rule in load_rules(tx.pin_rules) if rule.repository in ("", url)]
    return Reader(url, own, learnt)


def may_hold_pins(paths: Iterable[str]) -> bool:
    """By the built-in formats alone."""
    return any(map(re.compile(Reader("").watch.read).fullmatch, paths))
