"""Well-known sites. The commands and SQL both refuse ALL, which people mistake for Git hosts."""

FORGES = ("bitbucket.org", "codeberg.org", "github.com", "gitlab.com")  # Git, and no Gitiles

SHORT_LINKS = ("bit.ly", "crosreview.com", "crrev.com", "goo.gl", "r.android.com", "t.co")
REVIEW_LINKS = ("fxrev.dev", "pwrev.dev")
BUG_TRACKERS = (
    *("anglebug.com", "bugs.chromium.org", "crbug.com", "fxbug.dev", "issues.chromium.org"),
    *("issuetracker.google.com", "pwbug.dev", "skbug.com"),
)
CODE_SEARCH = (
    *("crsrc.org", "cs.android.com", "cs.chromium.org", "cs.opensource.google"),
    "source.chromium.org",
)
ALL = (*SHORT_LINKS, *REVIEW_LINKS, *BUG_TRACKERS, *CODE_SEARCH)
REVIEW_SUFFIX = "-review.googlesource.com"
