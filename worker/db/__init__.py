"""Connections, migrating, and the writers of what Git has.

Writers take locks in one order: jobs, repository, commits, memberships, feed.
"""
