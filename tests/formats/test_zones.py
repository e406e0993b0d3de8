from datetime import UTC, datetime, timedelta

import pytest

from tests.formats.samples import body, entry, person, raw_object, text
from worker import formats
from worker.errors import GarbledError
from worker.records import Commit

MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()  # noqa: SIM905


def pair(month: int, host_hours: int) -> tuple[Commit, Commit]:
    """A commit authored in that month: as a host with no offsets shows it, and raw."""
    moment = datetime(2023, month, 15, 12, tzinfo=UTC)
    raw = formats.raw_commit(text(raw_object(author=b"Ada <a> %d -0800" % moment.timestamp())))
    shown = f"Sun {MONTHS[month - 1]} {moment + timedelta(hours=host_hours):%d %H:%M:%S %Y}"
    return formats.commit(body(entry(commit=raw.sha, author=person(shown), committer=None))), raw


def settled(pairs: list[tuple[Commit, Commit]]) -> list[Commit]:
    page = [commit for commit, _ in pairs]
    probes = formats.zone_probes(page)
    return formats.settle_zone(page, [raw for _, raw in pairs if raw.sha in probes])


def test_the_probes_are_in_january_and_july():
    page = [pair(month, 0)[0] for month in range(1, 13)]
    assert formats.zone_probes(page) == [page[0].sha, page[6].sha]
    assert formats.zone_probes(page[:1]) == [page[0].sha]


def test_committer_times_count_too():
    spring = person("Sat Apr 15 12:00:00 2023")
    july = formats.commit(body(entry(author=spring, committer=person("Sat Jul 15 12:00:00 2023"))))
    assert july.sha in formats.zone_probes([pair(1, 0)[0], pair(6, 0)[0], july])


def test_exact_commits_need_no_probe():
    assert formats.zone_probes([formats.commit(body(entry()))]) == []


def test_a_page_in_utc_becomes_exact():
    page = settled([pair(month, 0) for month in (1, 4, 7)])
    assert [(c.times_exact, c.author.offset) for c in page] == [
        (True, -480),
        (True, None),
        (True, -480),
    ]


@pytest.mark.parametrize(("winter", "summer"), [(0, 1), (-1, 0), (-8, -7)])
def test_in_another_zone_only_the_probed_commits_become_exact(winter, summer):
    pairs = [pair(1, winter), pair(5, summer), pair(7, summer)]
    page = settled(pairs)
    assert [commit.times_exact for commit in page] == [True, False, True]
    assert [c.author.time for c in page[::2]] == [raw.author.time for _, raw in pairs[::2]]


def test_without_evidence_nothing_is_settled():
    page = [pair(1, 0)[0]]
    assert formats.settle_zone(page, []) == page
    assert formats.settle_zone(page, [pair(2, 0)[1]]) == page


def test_exact_times_leave_the_rest_alone():
    commit, raw = pair(3, 5)
    exact = formats.with_exact_times(commit, raw)
    assert (exact.author.time, exact.author.offset) == (1_678_881_600, -480)
    assert (exact.author.email, exact.files) == ("ada@example.com", commit.files)
    assert exact.times_exact and not commit.times_exact


def test_a_raw_commit_with_another_hash_is_refused():
    with pytest.raises(GarbledError, match="another ID"):
        formats.with_exact_times(pair(1, 0)[0], pair(2, 0)[1])


def test_offsets_are_missed_only_once_a_whole_time_lacks_one():
    whole = body(entry(author=person(name='"time": "Thu Apr 07 21:29:13 2022"')))
    assert all(formats.shows_offsets(whole[:length]) for length in range(len(whole)))
    bare = body(entry(author=person("Thu Apr 07 21:29:13 2022")))
    end = bare.index(b'2022"') + 5
    assert [formats.shows_offsets(bare[:n]) for n in (end - 1, end, None)] == [True, False, False]
