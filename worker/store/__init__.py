"""Writes what Git has. Locks are taken in one order: job, repository, commits, memberships, feed."""
