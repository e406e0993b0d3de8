"""The URL of a stored repository that an argument gives by name."""

from worker.errors import NotStoredError
from worker.query.reading import reading
from worker.questions import resolve
from worker.runtime import services
from worker.runtime.embedded import Servers
from worker.settings import Settings


def url_of(name: str) -> str:
    settings = Settings.from_environment()
    if settings.database_url is None and Servers(settings.home).is_new():
        raise NotStoredError("No repository is stored yet, so none has a name. Give a URL.")
    with services.connect() as running, reading(running.database) as tx:
        return resolve.repository(tx, name)
