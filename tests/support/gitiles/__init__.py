"""A loopback Gitiles for tests and benchmarks. It shares no code with the client under test."""

from . import faults
from .corpus import iree
from .generated import Generated
from .host import Gitiles
from .messages import Request
from .repository import GitRepository

__all__ = ["Generated", "GitRepository", "Gitiles", "Request", "faults", "iree"]
