"""The sites that people mistake for Gitiles hosts. The commands and SQL both refuse them."""

SHORT_LINKS = ("bit.ly", "crosreview.com", "crrev.com", "goo.gl", "r.android.com", "t.co")
REVIEW_LINKS = ("fxrev.dev", "pwrev.dev")
BUG_TRACKERS = (
    *("anglebug.com", "bugs.chromium.org", "crbug.com", "fxbug.dev", "issues.chromium.org"),
    *("issuetracker.google.com", "pwbug.dev", "skbug.com"),
)
OTHER_FORGES = (
    *("bitbucket.org", "codeberg.org", "crsrc.org", "cs.android.com", "cs.chromium.org"),
    *("cs.opensource.google", "github.com", "gitlab.com", "source.chromium.org"),
)
ALL = (*SHORT_LINKS, *REVIEW_LINKS, *BUG_TRACKERS, *OTHER_FORGES)
REVIEW_SUFFIX = "-review.googlesource.com"
