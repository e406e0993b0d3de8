"""The command with one guard broken: python -m tests.system.chaos.broken GUARD COMMAND..."""

import sys
import time


def atomicity():
    """Commits become visible before their files are written."""
    from worker.db import commits

    copy_files = commits._copy_files

    def copy_files_later(tx, new):
        tx.driver.commit()
        time.sleep(0.1)
        copy_files(tx, new)

    commits._copy_files = copy_files_later


def recovery():
    """No one takes over a dead worker's jobs."""
    from worker.ledger import leases

    leases.orphans = lambda tx: []


def once():
    """A commit that a repository holds already is announced as new."""
    from worker.db import commits

    link = commits.link

    def link_and_announce_all(tx, pairs, news):
        link(tx, pairs, news)
        news.pairs |= pairs

    commits.link = link_and_announce_all


GUARDS = {guard.__name__: guard for guard in (atomicity, recovery, once)}

if __name__ == "__main__":
    from worker.cli import main

    GUARDS[sys.argv.pop(1)]()
    main()
