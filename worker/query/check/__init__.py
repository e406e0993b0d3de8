"""What a host allows, and about what a crawl would cost, from a few requests and no database."""

from worker.query.check.probes import MOST_REQUESTS, check
from worker.query.check.report import Page, RefCost, Report

__all__ = ["MOST_REQUESTS", "Page", "RefCost", "Report", "check"]
