"""What each kind of job does in each stage, as plain code with no Celery in sight."""

from worker.kinds.base import Fetching, Kind
from worker.kinds.commit import CommitKind
from worker.kinds.crawl import CrawlKind
from worker.kinds.document import DocumentKind
from worker.kinds.index import IndexKind
from worker.kinds.page import PageKind
from worker.kinds.patch import PatchKind, PatchPlanKind
from worker.kinds.range import RangeKind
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
