"""Documents from a server on loopback, as a user would save them."""

import httpx2

from tests.support.cluster import PATIENCE


def download(url: str) -> bytes:
    """Past any proxy that the developer has set."""
    return httpx2.get(url, trust_env=False, timeout=PATIENCE).raise_for_status().content
