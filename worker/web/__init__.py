"""The HTTP routes: events and targets in, health out."""
