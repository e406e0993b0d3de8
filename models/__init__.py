"""The private tables, in schema `ingest`. Consumers read schema `git` instead."""

from models import crawl, feed, git, jobs, messages, people, pins, time_marks
from models.base import Base

__all__ = ["Base", "crawl", "feed", "git", "jobs", "messages", "people", "pins", "time_marks"]
