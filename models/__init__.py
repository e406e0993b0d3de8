"""The private tables, in schema `ingest`. Consumers read schema `git` instead.

`from models import Base` loads every table. Nothing else does, since the ORM is slow to load.
"""

from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING

__all__ = ["Base"]

if TYPE_CHECKING:
    from models.base import Base
else:

    def __getattr__(name: str) -> object:
        if name != "Base":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        for module in iter_modules(__path__):
            import_module(f"{__name__}.{module.name}")
        return import_module("models.base").Base
