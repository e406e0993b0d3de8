"""One snapshot of schema git, as a file for each view."""
