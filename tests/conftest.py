import gc
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from hypothesis import settings

from fusecost.cli.main import main
from fusecost.model.targets.registry import find_compiler
from fusecost.search.legality.registry import find_rules

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for child processes too

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """No test reads or writes the user's own, nor does a child process."""
    os.environ["FUSECOST_CACHE"] = str(tmp_path_factory.mktemp("cache"))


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
def running_service(*arguments, **how):
    with service_process(*arguments, **how) as (url, _):
        yield url


@contextmanager
def service_process(*arguments, **how):
    port = free_port()
    command = [sys.executable, "-m", "fusecost", "serve", "--port", str(port), *map(str, arguments)]
    with subprocess.Popen(command, **how) as process:
        try:
            url = f"http://127.0.0.1:{port}"
            for _ in range(600):
                assert process.poll() is None
                try:
                    httpx.get(f"{url}/readyz").raise_for_status()
                    break
                except httpx.TransportError:
                    time.sleep(0.1)
            yield url, process
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def url():
    with running_service("--log-level", "warning") as address:
        yield address


@pytest.fixture
def outside_compilers(monkeypatch):
    """As if another package were installed, here and in child processes."""
    folder = str(Path(__file__).parent / "outside")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", folder, prepend=os.pathsep)
    yield
    find_compiler.cache_clear()
    find_rules.cache_clear()


@pytest.fixture
def ray_address(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    cluster_utils = pytest.importorskip("ray.cluster_utils")
    # These keep Ray on loopback. Without the file it asks cloud metadata services where it is, statistics or not.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    monkeypatch.setenv("HOME", str(tmp_path))
    head = {"num_cpus": 2, "node_ip_address": "127.0.0.1", "include_dashboard": False}
    cluster = cluster_utils.Cluster(initialize_head=True, head_node_args=head)
    yield cluster.address
    cluster.shutdown()
