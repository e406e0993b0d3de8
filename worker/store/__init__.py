"""Writes what Git has. Locks go in one order: job, repository, commits, memberships, feed."""
