"""What `ingest` and `retry` print at the end."""

from worker.cli.output import print_lines
from worker.ledger.submissions import SHOWN, Outcome
from worker.text import count

_QUERY = "SELECT left(sha, 10) AS sha, subject FROM git.commits ORDER BY committed_at DESC LIMIT 10"


def report(outcome: Outcome, bad_lines: int = 0) -> int:
    """Returns the exit status."""
    counts = [f"{outcome.new:,} new", f"{outcome.known:,} already stored"]
    counts.append(f"{outcome.failed:,} failed")
    if outcome.patches:
        counts.append(f"{outcome.patches:,} asked for line counts")
    print_lines(f"Commits: {', '.join(counts)}.")
    if bad_lines:
        print_lines(f"Skipped {count(bad_lines, 'line')} with no target.")
    print_lines(*(f"Note: {note}" for note in outcome.notes[:SHOWN]))
    if len(outcome.notes) > SHOWN:
        print_lines("There are more notes. `gitiles-ingest verify URL` lists incomplete commits.")
    for target, cause in outcome.failures:
        print_lines(f"Failed: {target}", f"  {cause}")
    if outcome.failed:
        print_lines("`gitiles-ingest failures` lists failures, and `retry --all` replays them.")
    if outcome.open_jobs:
        print_lines(
            f"Timed out with {count(outcome.open_jobs, 'job')} still queued. "
            "Run this again, or `gitiles-ingest up`, to go on."
        )
        if outcome.setback:
            print_lines(f"  Last setback: {outcome.setback}")
    if outcome.new or outcome.known:
        print_lines(f'Try: gitiles-ingest sql "{_QUERY}"')
    return int(bool(outcome.failed or outcome.open_jobs or bad_lines))
