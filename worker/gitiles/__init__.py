"""The only package that speaks HTTP to a host."""

from worker.gitiles.api import Remote
from worker.gitiles.client import Client

__all__ = ["Client", "Remote"]
