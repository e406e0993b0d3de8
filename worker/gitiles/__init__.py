"""The only package that speaks HTTP to a host."""

from worker.gitiles.api import Remote
from worker.gitiles.client import Client
from worker.gitiles.network import check_network_settings

__all__ = ["Client", "Remote", "check_network_settings"]
