"""Processes, signals, and the servers that a command runs on."""
