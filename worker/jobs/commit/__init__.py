"""One commit, by any revision."""
