import pytest

from tests.support.superprojects import Project


@pytest.fixture
def project(host, tmp_path):
    return lambda name, on=host: Project(on, tmp_path, name)
