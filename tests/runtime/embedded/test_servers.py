import os
import pwd
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil
import psycopg
import pytest
import redis

from worker.errors import ServiceError
from worker.runtime.embedded import Addresses, Servers, programs

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
PRELUDE = """
import os, sys
from pathlib import Path
from worker.runtime.embedded import Servers
servers = Servers(Path(sys.argv[1]))
"""
HOLD = """
with servers.use():
    print("ready", flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def made_home(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    """One data folder for most tests, at a path that no socket or URL could hold."""
    home = tmp_path_factory.mktemp("embedded") / ("a long, odd %20 näme " * 8)
    with Servers(home).use():
        pass
    yield home
    shutil.rmtree(home)


@pytest.fixture
def home(made_home: Path) -> Iterator[Path]:
    yield made_home
    assert Servers(made_home).stop()


@contextmanager
def command(home: Path, script: str, **options: Any) -> Iterator[subprocess.Popen[str]]:
    """Another command, which ends when its input is closed."""
    arguments = [sys.executable, "-c", PRELUDE + script, str(home)]
    pipe = subprocess.PIPE
    with subprocess.Popen(arguments, stdin=pipe, stdout=pipe, text=True, **options) as process:
        yield process


def said(process: subprocess.Popen[str]) -> str:
    assert process.stdout
    return str(process.stdout.readline().strip())


def query(addresses: Addresses, sql: str) -> Any:
    assert addresses.database_url
    with psycopg.connect(addresses.database_url) as connection:
        cursor = connection.execute(sql.encode())
        return cursor.fetchall()[0][0] if cursor.description else None


def leaders(addresses: Addresses) -> list[psutil.Process]:
    """Postgres and Redis, as they name themselves."""
    with redis.Redis.from_url(addresses.redis_url) as client:
        info: Any = client.info("server")
    postgres = query(addresses, "SELECT pg_read_file('postmaster.pid')").split()[0]
    return [psutil.Process(int(postgres)), psutil.Process(info["process_id"])]


def has_ended(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    wait_for(lambda: all(map(has_ended, processes)))


def test_data_outlives_the_servers_and_no_process_does(home: Path) -> None:
    with Servers(home).use() as first:
        query(first, "CREATE TABLE kept AS SELECT 7")
        processes = leaders(first)
        processes += processes[0].children()
    assert all(map(has_ended, processes))
    assert Servers(home).running() is None
    with Servers(home).use() as second:
        assert second == first
        assert query(second, "TABLE kept") == 7


def test_the_servers_are_private_durable_and_in_utc(home: Path) -> None:
    expected = {"listen_addresses": "", "fsync": "on", "timezone": "UTC", "server_encoding": "UTF8"}
    with Servers(home).use() as addresses:
        assert {name: query(addresses, f"SHOW {name}") for name in expected} == expected
        assert query(addresses, "SHOW server_version").startswith("18.")
        assert query(addresses, "SELECT 'Z' < 'a' AND lower('É') = 'é'")
        with redis.Redis.from_url(addresses.redis_url) as client:
            assert client.config_get("port", "save") == {"port": "0", "save": ""}
        postgres, _ = processes = leaders(addresses)
        assert postgres.uids().real != 0
        assert all(os.getsid(process.pid) == process.pid for process in processes)
        for folder in Path(urlsplit(addresses.redis_url).path).parents[:3]:
            assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_looking_creates_nothing(tmp_path: Path) -> None:
    assert Servers(tmp_path / "home").running() is None
    assert Servers(tmp_path / "home").stop()
    assert not (tmp_path / "home").exists()


def test_redis_can_run_alone(tmp_path: Path) -> None:
    with Servers(tmp_path).use(postgres=False) as addresses:
        assert addresses.database_url is None
        assert Servers(tmp_path).running() == addresses
    assert not (tmp_path / "servers" / "postgres").exists()


def test_the_last_user_stops_the_servers(home: Path) -> None:
    with command(home, HOLD) as other:
        assert said(other) == "ready"
        with Servers(home).use() as addresses:
            processes = leaders(addresses)
        assert leaders(addresses) == processes
    assert all(map(has_ended, processes))


def test_commands_may_start_at_once_in_a_new_home(tmp_path: Path) -> None:
    with command(tmp_path, HOLD) as a, command(tmp_path, HOLD) as b, command(tmp_path, HOLD) as c:
        assert [said(a), said(b), said(c)] == ["ready"] * 3
    assert Servers(tmp_path).running() is None


def test_kept_servers_run_until_stopped_and_hold_no_pipe(home: Path) -> None:
    with command(home, "servers.keep()") as keeper:
        keeper.communicate(timeout=60)
    with Servers(home).use() as addresses:
        pass
    assert Servers(home).running() == addresses
    assert Servers(home).stop()
    assert Servers(home).running() is None


def test_stop_leaves_busy_servers_to_their_last_user(home: Path) -> None:
    Servers(home).keep()
    with Servers(home).use() as addresses:
        assert not Servers(home).stop()
        assert query(addresses, "SELECT 1") == 1
    assert Servers(home).running() is None


def test_keeping_redis_does_not_keep_postgres(home: Path) -> None:
    kept = Servers(home).keep(postgres=False)
    with Servers(home).use():
        pass
    assert Servers(home).running() == kept


def test_a_killed_user_and_its_forks_do_not_count(home: Path) -> None:
    script = HOLD.replace('print("ready", flush=True)', "os.fork() or print('ready', flush=True)")
    with command(home, script) as other:
        assert said(other) == "ready"
        other.kill()
        other.wait()
        with Servers(home).use() as addresses:
            processes = leaders(addresses)
        assert all(map(has_ended, processes))


def test_a_fork_that_exits_stops_nothing(home: Path) -> None:
    script = HOLD.replace("    print", "    os.wait() if os.fork() else sys.exit()\n    print")
    with command(home, script) as other:
        assert said(other) == "ready"
        addresses = Servers(home).running()
        assert addresses and leaders(addresses)


def test_after_a_reboot_old_pids_and_the_keep_mean_nothing(home: Path) -> None:
    processes = leaders(Servers(home).keep())
    kill(processes + processes[0].children())
    pid_file = home / "servers" / "postgres" / "postmaster.pid"
    with command(home, "sys.stdin.read()") as bystander:
        pid_file.write_text(pid_file.read_text().replace(str(processes[0].pid), str(bystander.pid)))
        with Servers(home).use() as addresses:
            assert query(addresses, "SELECT 1") == 1
        assert bystander.poll() is None
    assert Servers(home).running() is None


def test_revive_restarts_what_died(home: Path) -> None:
    servers = Servers(home)
    with servers.use() as addresses:
        processes = leaders(addresses)
        servers.revive()
        assert leaders(addresses) == processes
        straggler = processes[0].children()[0]
        straggler.suspend()
        kill(processes)
        servers.revive()
        assert has_ended(straggler)
        assert not any(map(has_ended, leaders(addresses)))
    servers.revive()
    assert servers.running() is None


def test_a_server_that_is_stopping_is_started_again(home: Path) -> None:
    addresses = Servers(home).keep()
    postgres, _ = leaders(addresses)
    postgres.send_signal(signal.SIGINT)
    pid_file = home / "servers" / "postgres" / "postmaster.pid"
    with suppress(FileNotFoundError):
        wait_for(lambda: "ready" not in pid_file.read_text())
    with Servers(home).use():
        assert query(addresses, "SELECT 1") == 1


def test_a_killed_first_start_is_made_again(tmp_path: Path) -> None:
    with command(tmp_path, HOLD) as other:
        wait_for((tmp_path / "servers" / "postgres.new" / "PG_VERSION").exists)
        kill([psutil.Process(other.pid), *psutil.Process(other.pid).children(recursive=True)])
    with Servers(tmp_path).use() as addresses:
        assert query(addresses, "SELECT 1") == 1


def test_a_failed_start_names_its_cause_and_leaves_nothing(tmp_path: Path) -> None:
    data = tmp_path / "servers" / "postgres"
    data.mkdir(parents=True)
    for version, cause in (("17", "Postgres 17"), ("18", r"did not start: .*postgresql\.conf")):
        (data / "PG_VERSION").write_text(version)
        with pytest.raises(ServiceError, match=cause):
            Servers(tmp_path).keep()
        assert Servers(tmp_path).running() is None


def test_a_home_that_cannot_be_made_is_one_clear_error(tmp_path: Path) -> None:
    (tmp_path / "file").touch()
    with pytest.raises(ServiceError, match="GITILES_INGEST_HOME"):
        Servers(tmp_path / "file").keep()


def test_a_shortcut_that_others_could_enter_is_not_used(home: Path) -> None:
    with Servers(home).use(postgres=False) as first:
        place = Path(urlsplit(first.redis_url).path).parents[2]
    place.mkdir()
    place.chmod(0o777)
    try:
        with Servers(home).use(postgres=False) as second:
            assert str(place) not in second.redis_url
    finally:
        place.rmdir()


@pytest.mark.parametrize("umask", [0o000, 0o277])
def test_any_umask_will_do(tmp_path: Path, umask: int) -> None:
    with command(tmp_path / "new" / "home", HOLD, umask=umask) as other:
        assert said(other) == "ready"
    assert stat.S_IMODE((tmp_path / "new" / "home" / "servers").stat().st_mode) == 0o700


@as_root
def test_a_folder_of_another_user_is_refused(tmp_path: Path) -> None:
    nobody = pwd.getpwnam("nobody").pw_uid
    (tmp_path / "public" / "planted").mkdir(parents=True)
    (tmp_path / "public").chmod(0o1777)
    (tmp_path / "servers").mkdir()
    for folder in ("public/planted", "servers"):
        os.chown(tmp_path / folder, nobody, -1)
    for home in (tmp_path / "public" / "planted" / "home", tmp_path):
        with pytest.raises(ServiceError, match="another user"):
            Servers(home).keep()


@as_root
def test_an_ordinary_user_can_run_the_servers() -> None:
    nobody = pwd.getpwnam("nobody")
    # Python itself may be where only root can read it, so the imports come first.
    drop = f"""
import concurrent.futures.thread, platformdirs
os.setgroups([]); os.setgid({nobody.pw_gid}); os.setuid({nobody.pw_uid})
servers = Servers(Path(sys.argv[1]))
"""
    environment = os.environ | {"XDG_CACHE_HOME": str(programs().parents[2])}
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        with command(Path(folder), drop + HOLD, env=environment, umask=0o277) as other:
            assert said(other) == "ready"
            sockets = f"{folder}/servers"
            processes = leaders(
                Addresses(
                    f"postgresql://postgres@/postgres?host={sockets}/postgres&port=5432",
                    f"unix://{sockets}/redis/redis.sock",
                )
            )
            assert {process.uids().real for process in processes} == {nobody.pw_uid}
        assert other.returncode == 0 and all(map(has_ended, processes))
