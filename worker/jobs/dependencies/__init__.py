"""Pins, and the ranges of the dependencies that they move."""
