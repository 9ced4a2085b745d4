import gc
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import pytest
from hypothesis import settings

from fusecost.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        gc.enable()
        return status, *capsys.readouterr()

    return run


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running_service(*arguments, env=None):
    port = free_port()
    command = [sys.executable, "-m", "fusecost", "serve", "--port", str(port), *map(str, arguments)]
    with subprocess.Popen(command, env=env) as process:
        try:
            url = f"http://127.0.0.1:{port}"
            for _ in range(600):
                assert process.poll() is None
                try:
                    httpx.get(f"{url}/readyz").raise_for_status()
                    break
                except httpx.TransportError:
                    time.sleep(0.1)
            yield url
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def url():
    with running_service() as address:
        yield address
