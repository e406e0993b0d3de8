"""What to ingest, read from the URLs, IDs, lists and files that people give."""

from worker.targets.documents import read_document
from worker.targets.kinds import (
    BadLine,
    CommitTarget,
    DocumentTarget,
    HistoryTarget,
    IndexTarget,
    RangeTarget,
    RepositoryTarget,
    Target,
)
from worker.targets.lists import read_list
from worker.targets.parse import parse_target
from worker.targets.repositories import (
    authenticated_url,
    child_repository,
    host_of,
    index_prefix,
    is_on_gerrit,
    project_name,
)
from worker.targets.revisions import is_full_id, is_id
from worker.targets.urls import canonical_repository
