"""Git history from Gitiles hosts into Postgres."""
