"""Variables that are set for other programs, but that Celery would obey."""

import os


def foreign_celery_variables() -> list[str]:
    """They outrank an app's own configuration, its broker's address included."""
    return [name for name in os.environ if name.startswith("CELERY_") or name == "REMAP_SIGTERM"]
