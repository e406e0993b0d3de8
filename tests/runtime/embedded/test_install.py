import io
import json
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import pytest

from worker.errors import ServiceError
from worker.runtime.embedded import install, programs

PACKAGES = {
    ("postgresql", "18.1"): ["postgres", "initdb"],
    ("postgresql", "19.0"): ["postgres", "initdb"],
    ("redis-server", "8.0"): ["redis-server"],
}


def make_channel(folder: Path) -> None:
    """Conda packages whose programs hold only their version."""
    (folder / "noarch").mkdir(parents=True)
    index = {}
    for (name, version), names in PACKAGES.items():
        record = {"name": name, "version": version, "build": "0", "build_number": 0}
        index[f"{name}-{version}-0.tar.bz2"] = record | {"subdir": "noarch", "depends": []}
        files = {f"bin/{each}": version for each in names}
        paths = [{"_path": path, "path_type": "hardlink"} for path in files]
        files["info/index.json"] = json.dumps(record)
        files["info/paths.json"] = json.dumps({"paths": paths, "paths_version": 1})
        with tarfile.open(folder / "noarch" / f"{name}-{version}-0.tar.bz2", "w:bz2") as archive:
            for path, text in files.items():
                member = tarfile.TarInfo(path)
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
    (folder / "noarch" / "repodata.json").write_text(json.dumps({"packages": index}))


@pytest.fixture(autouse=True)
def mirror(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    make_channel(tmp_path / "mirror")
    monkeypatch.setenv("GITILES_INGEST_CONDA_MIRROR", (tmp_path / "mirror").as_uri())
    monkeypatch.setattr(install, "_cache", lambda: tmp_path / "cache")


def test_callers_at_once_share_one_install_of_the_pinned_major(
    capsys: pytest.CaptureFixture[str],
) -> None:
    with ThreadPoolExecutor() as pool:
        (folder,) = set(pool.map(lambda _: programs(), range(3)))
    assert (folder / "postgres").read_text() == "18.1"
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_an_install_that_was_cut_short_is_made_again() -> None:
    folder = programs()
    (folder.parent / "installed").unlink()
    (folder / "postgres").write_text("half")
    assert (programs() / "postgres").read_text() == "18.1"


def test_a_failed_download_names_the_ways_out_but_no_password(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://me:hunter2@127.0.0.1:{server.server_port}/missing"
        monkeypatch.setenv("GITILES_INGEST_CONDA_MIRROR", url)
        try:
            with pytest.raises(ServiceError, match=r"DATABASE_URL and \w+_REDIS_URL") as error:
                programs()
        finally:
            server.shutdown()
    assert "hunter2" not in str(error.value)


def test_importing_does_not_load_the_installer() -> None:
    script = "import sys, worker.runtime.embedded; sys.exit('rattler' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
