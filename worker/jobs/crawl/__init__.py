"""A crawl: the refs of a repository, and all the history below them."""
