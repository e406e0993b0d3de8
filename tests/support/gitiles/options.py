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

    @property
    def authenticated_path(self) -> str:
        """Gerrit puts /a before its plugins; any other host puts it before the repository."""
        server, plugins, rest = self.context_path.partition("/plugins/")
        return f"{server}/a{plugins}{rest}"
