"""The URL of a stored repository that an option gives by name."""

from worker.query import repositories
from worker.query.reading import reading
from worker.runtime import services


def url_of(name: str) -> str:
    with services.connect() as running, reading(running.database) as tx:
        return repositories.stored_url(tx, name)
