"""Mines cases for benchmarks.culprits from a clone.

A failure is the text of a revert that quotes a compiler, a stack or a test, less the lines that
name the reverted commit. Its range is the 100 first parents before the revert. A fix is a commit
whose message names, by its ID, the one earlier commit that caused the flaw.
"""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

RANGE = 100
REVERTS = re.compile(r"This reverts commit ([0-9a-f]{40})")
QUOTES_A_TOOL = re.compile(
    r"\w\.(?:cc|cpp|c|h|mm|go|py|java|rs)(?::\d+|\(\d+|\", line \d+)|\[ +(?:RUN|FAILED) +\]"
    r"|--- FAIL|undefined (?:symbol|reference)|unresolved external"
)
GIVES_IT_AWAY = re.compile(
    r"^(?:>|Revert\b|This reverts|[A-Za-z-]+[:=] ?\S+$|(?:Reviewed|Commit|Signed|Auto|Bot)-)"
    r"|\b[0-9a-f]{40}\b"
)
NAMES_A_CAUSE = re.compile(
    r"(?:introduced|caused|broken|regress(?:ed|ion)|broke)\s+(?:in|by|from|since|with)\s+"
    r"(?:commit\s+)?([0-9a-f]{8,40})\b|^Fixes: ([0-9a-f]{8,40}) \(",
    re.IGNORECASE | re.MULTILINE,
)


def git(clone: Path, *arguments: str) -> str:
    """Empty where Git fails, as it does for an unknown ID."""
    done = subprocess.run(["git", "-C", clone, *arguments], capture_output=True)
    return done.stdout.decode(errors="replace") if done.returncode == 0 else ""


def messages(clone: Path, *options: str) -> list[tuple[str, str]]:
    log = git(clone, "log", "-z", "--format=%H%B", *options)
    return [(entry[:40], entry[40:]) for entry in log.split("\0") if entry]


def failures(clone: Path) -> Iterator[dict]:
    for sha, message in messages(clone, "--no-merges", "--grep=This reverts commit"):
        body = message.partition("Original change's description")[0].splitlines()[1:]
        named = set(REVERTS.findall("\n".join(text for text in body if text[:1] != ">")))
        failure = "\n".join(text for text in body if not GIVES_IT_AWAY.search(text))
        failure = re.sub(r"https?://\S+|Reason for revert:", "", failure).strip()
        if len(named) != 1 or not QUOTES_A_TOOL.search(failure):
            continue
        line = git(clone, "rev-list", "--first-parent", f"-{RANGE + 1}", f"{sha}^").split()
        if (culprit := named.pop()) in line[:-1]:
            old, new = line[-1], line[0]
            yield {"old": old, "new": new, "revert": sha, "culprit": culprit, "failure": failure}


def fixes(clone: Path) -> Iterator[dict]:
    for sha, message in messages(clone, "--no-merges"):
        named = {"".join(match) for match in NAMES_A_CAUSE.findall(message)}
        if len(named) == 1 and not message.startswith(("Revert", "Roll")):
            cause = git(clone, "rev-parse", "--verify", "-q", f"{named.pop()}^{{commit}}").strip()
            if cause and git(clone, "merge-base", cause, sha).strip() == cause:
                yield {"fix": sha, "introducer": cause}
