"""Whatever comes in, the answer is a target or a named error."""

import io
from unittest import mock

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from worker import limits
from worker.errors import TargetError
from worker.targets import BadLine, CommitTarget, parse_target, read_list

REPO = "https://git.example.org/build"
PIECES = [
    *("https://", "git.example.org", "[::1]", ":80", REPO, f"{REPO}/+/", f"{REPO}/+log/", "/a/"),
    *(".git", "refs/", "..", "^!", "%2e", "%00", "%ff", "a1" * 20, "abc1234", "1.2E+30", "\ud800"),
    *("&#43;", "&#0;", "&#xd800;", "&amp;", "\\/", "\\u002e", '<a href="'),
    *("sha", "repo", "url", "](", *"/+@:?#%~[]()<>|,;.'\" \t\r\n\0"),
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=14).map("".join)
repos = st.sampled_from([None, REPO])
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=300,
    suppress_health_check=[HealthCheck.too_slow],
)


@seeded
@given(texts, repos, st.booleans())
def test_any_text_is_a_target_or_refused(text: str, repo: str | None, all_repos: bool) -> None:
    try:
        (target,) = parse_target(text, repo=repo, all_repos=all_repos, allow_files=False)
    except TargetError as error:
        assert str(error).isprintable()
        return
    if isinstance(target, CommitTarget):
        assert target.repository.isascii() and target.revision.isprintable()
        assert len(target.revision) <= limits.REVISION_CHARACTERS
        assert not {".", ".."} & set(f"{target.repository}/{target.revision}".split("/"))


@seeded
@given(texts, texts, texts)
def test_user_info_is_never_in_a_message(before: str, within: str, after: str) -> None:
    try:
        parse_target(f"{before}me:hunter2{within}@{after}", repo=REPO, allow_files=False)
    except TargetError as error:
        assert "hunter2" not in str(error)


@seeded
@given(
    st.sampled_from(["", "sha,repo\n", "a;b\n"]), st.lists(texts, max_size=4), st.binary(), repos
)
def test_any_bytes_are_a_list(header: str, lines: list[str], tail: bytes, repo: str | None) -> None:
    # No line may name a real folder, such as the root.
    text = header + "\n".join(lines)
    data = text.encode(errors="replace") + tail
    with mock.patch("os.path.lexists", return_value=False):
        for item in read_list(io.BytesIO(data), repo=repo):
            assert not isinstance(item, BadLine) or item.reason.isprintable()
