"""Gitiles as a source: its URLs, which `worker.formats` reads the answers of."""
