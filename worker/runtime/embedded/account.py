"""Who a server runs as."""

import os
import pwd
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from worker.errors import ServiceError
from worker.runtime.embedded.folders import APPLICATION

# Other daemons run as nobody too. With a group that they lack, the kernel lets them neither
# trace the server nor follow its links in /proc into the data folder.
_UNASSIGNED_GROUP = 65533


class Account(NamedTuple):
    """By default, the caller's own."""

    user: int | None = None
    group: int | None = None

    @property
    def owner(self) -> int:
        return os.geteuid() if self.user is None else self.user

    def take_over(self, folder: Path) -> None:
        """Give the account a folder that is new, or that root restored from a copy."""
        if self.user is None or self.group is None or folder.stat().st_uid == self.user:
            return
        # The top goes last, so that an interrupted run is repeated.
        for path in (*folder.rglob("*"), folder):
            os.chown(path, self.user, self.group, follow_symlinks=False)


def unprivileged() -> Account:
    """An account for Postgres, which refuses to run as root."""
    if os.geteuid() != 0:
        return Account()
    with suppress(KeyError):
        entry = pwd.getpwnam(APPLICATION)
        return Account(entry.pw_uid, entry.pw_gid)
    with suppress(KeyError):
        return Account(pwd.getpwnam("nobody").pw_uid, _UNASSIGNED_GROUP)
    raise ServiceError(
        "Postgres cannot run as root, and this system has no account named nobody. "
        f"Add one named {APPLICATION}, or run as an ordinary user."
    )
