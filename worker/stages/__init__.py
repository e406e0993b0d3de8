"""Fetch, parse and store as plain functions over claimed jobs."""
