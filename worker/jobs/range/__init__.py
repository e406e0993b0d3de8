"""OLD..NEW: the commits that the host lists for it, and OLD."""
