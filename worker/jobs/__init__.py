"""What each kind of job does in each stage, as plain code with no Celery in sight."""

from worker.jobs.base import Fetching, Kind
from worker.jobs.commit import CommitKind
from worker.jobs.crawl.steps import CrawlKind
from worker.jobs.document import DocumentKind
from worker.jobs.index import IndexKind
from worker.jobs.page import PageKind
from worker.jobs.patch import PatchKind, PatchPlanKind
from worker.jobs.range.steps import RangeKind
from worker.ledger.job import KindName

KINDS: dict[KindName, Kind] = {
    "commit": CommitKind(),
    "document": DocumentKind(),
    "page": PageKind(),
    "crawl": CrawlKind(),
    "range": RangeKind(),
    "index": IndexKind(),
    "patches": PatchPlanKind(),
    "patch": PatchKind(),
}

__all__ = ["KINDS", "Fetching", "Kind"]
