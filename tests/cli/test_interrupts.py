"""Signals are sent to the command's whole process group, as a terminal sends them."""

import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest
from conftest import free_port
from helpers import DATASET, EXAMPLE
from waiting import eventually, long_plan

CANDIDATE = b'{"nodes": ["cos"]}\n'


@contextmanager
def started(*arguments, ignored=(), program=("-m", "fusecost"), **how):
    def as_from_a_terminal():
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN if number in ignored else signal.SIG_DFL)

    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, *program, *map(str, arguments)]
    with subprocess.Popen(command, start_new_session=True, preexec_fn=as_from_a_terminal, **pipes, **how) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def ended(process, number):
    """Its status and its errors, once every process that shares its pipes is gone."""
    os.killpg(process.pid, number)
    process.wait(100)
    return process.returncode, process.communicate(timeout=100)[1].decode()


def has_loaded(pid, library):
    return library in Path(f"/proc/{pid}/maps").read_text()


def has_a_worker_that_imports(process):
    for child in psutil.Process(process.pid).children():
        with suppress(OSError, psutil.Error):
            if re.search("spawn_main|worker_pool", " ".join(child.cmdline())) and has_loaded(child.pid, "lib-dynload"):
                return True
    return False


@pytest.mark.parametrize("program", [("-m", "fusecost"), (Path(sys.executable).with_name("fusecost"),)])
def test_ctrl_c_while_the_package_loads(program):
    with started("score", EXAMPLE, "-", program=program) as process:
        while not has_loaded(process.pid, "numpy"):
            assert process.poll() is None
        assert ended(process, signal.SIGINT) == (130, "")


def test_ctrl_c_while_a_command_loads_its_libraries(tmp_path):
    with started("train", DATASET, "-o", tmp_path / "m") as process:
        eventually(lambda: has_loaded(process.pid, "scipy/"))
        status, errors = ended(process, signal.SIGINT)
    assert (status, "Traceback" in errors, list(tmp_path.iterdir())) == (130, False, [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGTERM])
def test_a_signal_while_score_starts_its_workers(tmp_path, number):
    with started("score", EXAMPLE, "-", "--workers", 2, "-o", tmp_path / "scores") as process:
        os.write(process.stdin.fileno(), CANDIDATE)
        eventually(lambda: has_a_worker_that_imports(process))
        assert ended(process, number) == (130, "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("number", "status"), [(signal.SIGHUP, -signal.SIGHUP), (signal.SIGINT, 130)])
def test_a_signal_during_any_write_leaves_no_draft(tmp_path, number, status):
    slowly = "import shutil, time; shutil.copymode = lambda *_: time.sleep(99); import fusecost.__main__"
    (output := tmp_path / "g.json").write_text("old")
    with started("convert", EXAMPLE, "-o", output, program=("-c", slowly)) as process:
        eventually(lambda: list(tmp_path.glob(".g.json*")))
        assert ended(process, number) == (status, "")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_under_nohup_a_hangup_ends_nothing(tmp_path):
    with started("score", EXAMPLE, "-", "-o", tmp_path / "scores", ignored=[signal.SIGHUP]) as process:
        eventually(lambda: list(tmp_path.iterdir()))
        os.killpg(process.pid, signal.SIGHUP)
        process.communicate(CANDIDATE)
    assert (process.returncode, '"legal":true' in (tmp_path / "scores").read_text()) == (0, True)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_second_ctrl_c_gives_up_a_plan_under_way(workers):
    port = free_port()
    with started("serve", "--port", port, "--workers", workers) as process, ThreadPoolExecutor() as pool:
        next(line for line in process.stderr if b"startup complete" in line)
        plan = pool.submit(httpx.post, f"http://127.0.0.1:{port}/v1/plan", json=long_plan(100), timeout=100)
        time.sleep(1)
        os.killpg(process.pid, signal.SIGINT)
        next(line for line in process.stderr if b"Waiting for connections" in line)
        status, errors = ended(process, signal.SIGINT)
    assert (status, "Traceback" in errors, plan.result().status_code) == (0, False, 503), errors


def test_ctrl_c_while_serve_starts_its_workers():
    with started("serve", "--port", free_port(), "--workers", 2) as process:
        eventually(lambda: has_a_worker_that_imports(process))
        status, errors = ended(process, signal.SIGINT)
    assert (status, "Traceback" in errors) == (0, False), errors
