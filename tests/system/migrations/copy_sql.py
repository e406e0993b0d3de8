"""Copies what has changed in models/sql/ since the last release into the newest migration."""

import json
import shutil
import sys

from models import sql
from tests.system.migrations.releases import RELEASED, ROOT, VERSIONS, sql_checksums
from worker.db import schema

COPIES = VERSIONS / schema.REVISIONS[-1] / "sql"


def changed_since_release() -> dict[str, str]:
    then, now = json.loads((RELEASED / "sql.json").read_text()), sql_checksums()
    return {name: text for name, text in sql.scripts().items() if now[name] != then.get(name)}


def is_released() -> bool:
    return (RELEASED / f"{schema.REVISIONS[-1]}.json.xz").exists()


def main() -> None:
    changed = changed_since_release()
    if is_released():
        sys.exit(f"Revision {schema.REVISIONS[-1]} is released. Add one first." if changed else 0)
    shutil.rmtree(COPIES, ignore_errors=True)
    COPIES.mkdir(parents=True)
    for name, text in changed.items():
        (COPIES / name).write_text(text)
    print(f"Copied to {COPIES.relative_to(ROOT)}: {', '.join(changed) or 'nothing'}.")


if __name__ == "__main__":
    main()
