"""The ways in which hosts differ."""

import math
from dataclasses import dataclass


@dataclass(kw_only=True, eq=False)
class Options:
    time_zone: str | None = None  # an IANA name: times are printed in it, with no offset
    context_path: str = ""
    delay: float = 0  # seconds for each request
    delay_per_commit: float = 0  # seconds for each log entry with files; a sixteenth without
    charges_for_walks: bool = False  # that sixteenth also for each commit that it only passes
    time_limit: float = math.inf  # seconds of such work, after which its proxy answers 504
    refuse_log: bool = False
    refuse_old_ids: bool = False  # 404 for a revision given by an ID that is no ref's tip
    gives_reasons: bool = True  # in X-Gitiles-Error
    ignores_prefix: bool = False  # of an index, as Gerrit's plugin does
    credentials: tuple[str, str] | None = None  # a header's name and value
    clone_base: str | None = None  # the start of each clone_url, if not the host's own URL
    serves_gitiles: bool = True
    git_only: tuple[str, ...] = ()  # the repositories that its Gitiles lacks
    serves_git: bool = False  # its own protocol, for the repositories that are real ones
    git_version: int = 2  # of that protocol; or 0
    git_filters: bool = True
    git_by_id: bool = True  # in version 0, objects that are no ref's tip
    git_streams: bool = False  # a pack goes out as it is made, where no fault can act on it

    @property
    def authenticated_path(self) -> str:
        """Gerrit puts /a before its plugins; any other host puts it before the repository."""
        server, plugins, rest = self.context_path.partition("/plugins/")
        return f"{server}/a{plugins}{rest}"
