import re
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]


def build(kind, source, folder):
    command = [sys.executable, "-m", "hatchling", "build", "--target", kind, "--directory", folder]
    subprocess.run(command, cwd=source, check=True, capture_output=True)
    return next(path for path in folder.iterdir() if path.is_file())


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The wheel, built from the source archive as a release's is, and unpacked."""
    pytest.importorskip("hatchling", reason="needs hatchling, which ./run-tests installs")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(build("sdist", ROOT, folder / "sdist")) as archive:
        for member in archive:
            if member.isfile():
                path = folder / "source" / member.name.partition("/")[2]
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(archive.extractfile(member).read())
    with zipfile.ZipFile(build("wheel", folder / "source", folder / "wheel")) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def files_below(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    kept = (path.relative_to(folder).as_posix() for path in paths)
    return {path for path in kept if "__pycache__" not in path and "/." not in f"/{path}"}


def test_the_wheel_holds_the_code_the_migrations_and_the_page(installed):
    held = files_below(installed / "worker")
    migrations = {f"_alembic/{path}" for path in files_below(ROOT / "alembic")}
    assert held == files_below(ROOT / "worker") | migrations
    assert {".py", ".sql"} <= {Path(path).suffix for path in migrations}
    assert any(path.startswith("web/templates/") for path in held)


def test_the_wheel_shadows_no_library(installed):
    tops = {path.name for path in installed.iterdir() if path.suffix != ".dist-info"}
    assert tops == {"worker", "models"}


def test_the_wheel_migrates_a_database_and_ingests_without_the_checkout(installed, postgres):
    # -S leaves out the editable install, which would supply whatever the wheel lacks.
    libraries = dict.fromkeys(map(sysconfig.get_path, ("purelib", "platlib")))
    with postgres.cluster("template0") as cluster:
        cluster.env["PYTHONPATH"] = ":".join([str(installed), *libraries])
        for arguments in (["db", "migrate"], ["ingest", ROOT / "examples"]):
            command = [sys.executable, "-B", "-S", "-m", "worker", *arguments]
            subprocess.run(command, env=cluster.env, cwd=cluster.home, check=True)
        assert cluster.value("SELECT count(*) FROM git.commits") == 8


def canonical(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def test_every_dependency_is_pinned_by_name_and_version_alone():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [line for line in lines if not line.startswith("#")]
    assert [pin for pin in pins if not re.fullmatch(r"[\w.-]+==[\w.]+", pin)] == []
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    needed = project["dependencies"] + extras["test"] + extras["lint"]
    assert set(map(canonical, needed)) <= set(map(canonical, pins))


def test_the_source_imports_only_what_the_project_depends_on():
    sources = (path for name in ("worker", "models") for path in (ROOT / name).rglob("*.py"))
    statement = re.compile(r"^ *(?:from (\w+)[\w.]* import |import (\w+)[\w.]*$)", re.MULTILINE)
    imported = {a or b for path in sources for a, b in statement.findall(path.read_text())}
    libraries = imported - sys.stdlib_module_names - {"worker", "models"}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    required = project["dependencies"] + project["optional-dependencies"]["parquet"]
    declared, providers = set(map(canonical, required)), packages_distributions()
    assert "celery" in libraries
    assert [name for name in libraries if not declared & set(map(canonical, providers[name]))] == []
