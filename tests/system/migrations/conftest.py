import pytest


@pytest.fixture
def empty(postgres):
    with postgres.cluster("template0") as made:
        yield made
