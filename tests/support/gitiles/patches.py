"""Patches in JGit's dialect, which differs from Git's in its quoting and its headers."""

import re

from .changes import tree_diff
from .documents import NO_ID, NO_PATH
from .objects import GITLINK, Objects
from .source import Source
from .walk import touches

_NEEDS_QUOTING = re.compile(rb"[^A-Za-z0-9 $%*+,\-./:;=?@_^|~]")
_ESCAPES = dict(zip(b'\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True))
_HUNK_CAPTION = re.compile(rb"^(@@ [^@]* @@).*", re.MULTILINE)


def patch(source: Source, old: str | None, new: str, path: str) -> bytes:
    objects = source.objects()
    entries = tree_diff(objects, old and objects.root(old), objects.root(new))
    return b"".join(_file(objects, entry) for entry in entries if not path or touches(entry, path))


def _file(objects: Objects, entry: dict) -> bytes:
    lines = _summary(entry)
    if entry["old_id"] == entry["new_id"]:
        return _join(lines)
    mode = f" {entry['new_mode']:o}" if entry["old_mode"] == entry["new_mode"] else ""
    lines.append(f"index {entry['old_id'][:7]}..{entry['new_id'][:7]}{mode}")
    for mark, prefix, path in (("---", "a/", entry["old_path"]), ("+++", "b/", entry["new_path"])):
        lines.append(f"{mark} {path if path == NO_PATH else quoted(prefix + path)}")
    return _join(lines) + _hunks(objects, entry)


def _summary(entry: dict) -> list[str]:
    kind, old_mode, new_mode = entry["type"], entry["old_mode"], entry["new_mode"]
    old = entry["new_path" if kind == "add" else "old_path"]
    new = entry["old_path" if kind == "delete" else "new_path"]
    lines = [f"diff --git {quoted('a/' + old)} {quoted('b/' + new)}"]
    if kind == "add":
        lines.append(f"new file mode {new_mode:o}")
    elif kind == "delete":
        lines.append(f"deleted file mode {old_mode:o}")
    elif old_mode != new_mode:
        lines += [f"old mode {old_mode:o}", f"new mode {new_mode:o}"]
    if "score" in entry:
        lines.append(f"similarity index {entry['score']}%")
        lines += [f"{kind} from {quoted(old)}", f"{kind} to {quoted(new)}"]
    return lines


def _hunks(objects: Objects, entry: dict) -> bytes:
    old, new = (_content(objects, entry[f"{s}_id"], entry[f"{s}_mode"]) for s in ("old", "new"))
    if b"\0" in old[:8000] + new[:8000]:
        return b"Binary files differ\n"
    if old and new and entry["new_mode"] != GITLINK:
        output, _ = objects.git(
            "diff", "--histogram", entry["old_id"], entry["new_id"]
        ).communicate()
        return _HUNK_CAPTION.sub(rb"\1", output[output.index(b"\n@@ ") + 1 :])
    if not (old or new):
        return b""
    (old_span, removed), (new_span, added) = _whole(old, b"-"), _whole(new, b"+")
    return f"@@ -{old_span} +{new_span} @@\n".encode() + removed + added


def _content(objects: Objects, object_id: str, mode: int) -> bytes:
    if mode == GITLINK:
        return f"Subproject commit {object_id}\n".encode()
    return b"" if object_id == NO_ID else objects.blob(object_id)


def _whole(content: bytes, sign: bytes) -> tuple[str, bytes]:
    lines = re.findall(rb"[^\n]*\n|[^\n]+", content)
    text = b"".join(sign + line for line in lines)
    if content and not content.endswith(b"\n"):
        text += b"\n\\ No newline at end of file\n"
    return {0: "0,0", 1: "1"}.get(len(lines), f"1,{len(lines)}"), text


def quoted(path: str) -> str:
    escaped, count = _NEEDS_QUOTING.subn(_escape, path.encode())
    return f'"{escaped.decode()}"' if count else path


def _escape(match: re.Match[bytes]) -> bytes:
    byte = match[0][0]
    return ("\\" + _ESCAPES.get(byte, f"{byte:03o}")).encode()


def _join(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
