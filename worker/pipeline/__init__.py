"""Fetch, parse and store as plain functions over claimed jobs, and what keeps them fed."""
