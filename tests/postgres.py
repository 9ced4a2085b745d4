"""A real PostgreSQL server of the tests' own, on loopback."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from conftest import free_port

_FOLDERS = os.pathsep.join([os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))])
PG_CTL = shutil.which("pg_ctl", path=_FOLDERS)
_USER = "nobody" if os.name == "posix" and os.geteuid() == 0 else None  # it refuses to run as root


class Postgres:
    def __init__(self, folder):
        self._folder, self._port, self._numbers = folder, free_port(), count()
        if _USER:
            shutil.chown(folder, _USER)
        self._control("initdb", "-o", "--auth=trust --username=tests --no-sync")

    def _control(self, *words):
        command = [PG_CTL, *words, "-D", Path(self._folder, "data")]
        subprocess.run(command, check=True, user=_USER, cwd=self._folder, stdout=subprocess.DEVNULL)

    def start(self):
        self._control("start", "-l", "log", "-o", f"-h 127.0.0.1 -p {self._port} -k {self._folder}")

    def crash(self):
        self._control("stop", "--mode", "immediate")

    @contextmanager
    def hanging(self):
        first = psutil.Process(int(Path(self._folder, "data", "postmaster.pid").read_text().split()[0]))
        first.suspend()
        others = first.children()
        try:
            for process in others:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in (*others, first):
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def new_database(self):
        import psycopg

        server, name = f"postgresql://tests:sesame@127.0.0.1:{self._port}", f"store_{next(self._numbers)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"


@contextmanager
def running_postgres():
    with TemporaryDirectory() as folder:
        server = Postgres(folder)
        server.start()
        try:
            yield server
        finally:
            server.crash()
