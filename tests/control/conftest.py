from contextlib import closing

import pytest

from worker.db.connection import Database


@pytest.fixture
def database(pipeline):
    with closing(Database(pipeline.settings)) as made:
        yield made
