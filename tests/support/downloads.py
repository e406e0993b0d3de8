"""Documents from a server on loopback, as a user would save them."""

import httpx2


def download(url: str) -> bytes:
    """Past any proxy that the developer has set."""
    return httpx2.get(url, trust_env=False, timeout=None).raise_for_status().content
