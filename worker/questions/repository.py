"""A stored repository. To fetch it is to crawl it."""

from collections.abc import Iterator

from worker.db.connection import Transaction
from worker.jobs.question import Need
from worker.query.repositories import Repository, listing
from worker.questions import ask, refs, resolve


class Question(ask.Question[Repository], frozen=True):
    def missing(self, tx: Transaction) -> Iterator[list[Need]]:
        (url,) = self.urls(tx)
        if not (head := resolve.revision(tx, url, "HEAD")).sha:  # a mistyped URL ends here
            yield head.needs
        yield [refs.crawled(tx, *resolve.stored_repository(tx, url)).refresh(tx)]

    def answer(self, tx: Transaction) -> Repository:
        _, url = resolve.stored_repository(tx, *self.urls(tx))
        return next(each for each in listing(tx) if each.url == url)
