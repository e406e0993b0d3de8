"""Git's own protocol as a source.

`protocol` asks the host, through the same client as Gitiles, and so with the same rate limit,
credentials and proxies. The `git` program only reads what has come: it never opens a connection.
"""
