"""A module or package for each kind of job, as plain code with no Celery in sight."""

from worker.jobs.commit.steps import CommitKind
from worker.jobs.content import ContentKind
from worker.jobs.crawl.steps import CrawlKind
from worker.jobs.crawl.tips import TipKind
from worker.jobs.dependencies.carried import CarriedKind
from worker.jobs.dependencies.levels import DependencyKind
from worker.jobs.dependencies.rolls import RollsKind
from worker.jobs.dependencies.sources import PinSourceKind
from worker.jobs.document import DocumentKind
from worker.jobs.index import IndexKind
from worker.jobs.kind import KINDS
from worker.jobs.line_counts import LineCountsKind
from worker.jobs.log_pages import LogPageKind
from worker.jobs.mailmap import MailmapKind
from worker.jobs.names import RevisionKind
from worker.jobs.patch import PatchKind, PatchPlanKind
from worker.jobs.question import QuestionKind
from worker.jobs.range import RangeKind
from worker.jobs.verdicts import VerdictsKind

for kind in (
    CarriedKind,
    CommitKind,
    ContentKind,
    CrawlKind,
    DependencyKind,
    DocumentKind,
    IndexKind,
    LineCountsKind,
    MailmapKind,
    LogPageKind,
    PatchKind,
    PatchPlanKind,
    PinSourceKind,
    QuestionKind,
    RangeKind,
    RevisionKind,
    TipKind,
    RollsKind,
    VerdictsKind,
):
    KINDS[kind.name] = kind()
