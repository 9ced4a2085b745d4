"""What we learn of the machine: a container's quotas, the caches, and which cores are free."""

import subprocess
import sys
from contextlib import ExitStack
from math import inf
from types import SimpleNamespace

import pytest

from fusecost.model.targets import local, probe
from fusecost.support import host, quotas

MIB = 2**20
V1 = "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n1:cpuset:/other\n0::/\n"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{content}\n")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Of 64 cores, with the files that it is given in place of the system's."""
    monkeypatch.setattr(quotas, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(quotas, "_MOUNTS", tmp_path)
    monkeypatch.setattr(host, "_CORES", tmp_path)
    monkeypatch.setattr(host, "allowed_cores", lambda: list(range(64)))
    return lambda files: write(tmp_path, files)


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cgroup": "0::/", "cpu.max": "200000 100000"}, 2),
        ({"cgroup": "0::/", "cpu.max": "max 100000"}, 64),
        ({"cgroup": "0::/", "cpu.max": "25000 100000"}, 1),
        ({"cgroup": "0::/", "cpu.max": "250000 100000"}, 3),
        ({"cgroup": "0::/", "cpu.max": "9900000 100000"}, 64),
        ({"cgroup": "0::/", "cpu.max": "1 0"}, 64),
        ({"cgroup": "nonsense", "cpu.max": ""}, 64),
        ({"cgroup": "0::/pod/a:b", "pod/cpu.max": "400000 100000", "pod/a:b/cpu.max": "max 100000"}, 4),
        ({"cgroup": "0::/pod/a:b", "pod/cpu.max": "400000 100000", "pod/a:b/cpu.max": "150000 50000"}, 3),
        ({"cgroup": V1, "cpu/cpu.cfs_quota_us": 300000, "cpu/cpu.cfs_period_us": 100000}, 3),
        ({"cgroup": V1, "cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64),
        ({"cgroup": V1, "cpu/docker/a/cpu.cfs_quota_us": 500000, "cpu/docker/a/cpu.cfs_period_us": 100000}, 5),
        ({"cgroup": V1, "cpu/other/cpu.cfs_quota_us": 500000, "cpu/other/cpu.cfs_period_us": 100000}, 64),
    ],
)
def test_a_quota_limits_the_cores_at_once(machine, files, cores):
    machine(files)
    assert (host.cores_at_once(), host.usable_cores()) == (cores, 64)


def test_the_probe_keeps_within_a_quota(machine, monkeypatch):
    machine({"cgroup": "0::/", "cpu.max": "200000 100000"})
    monkeypatch.setattr(local, "_measured", lambda device, _: device)
    assert [local.local_device(threads).threads for threads in (None, 1, 64)] == [2, 1, 2]


@pytest.mark.parametrize(
    ("files", "free"),
    [
        ({"cgroup": "0::/", "memory.max": "max", "memory.current": 5}, inf),
        ({"cgroup": "0::/", "memory.max": 9, "memory.current": 5}, 4),
        ({"cgroup": V1, "memory/memory.limit_in_bytes": 9, "memory/memory.usage_in_bytes": 10}, 0),
    ],
)
def test_a_containers_free_memory(machine, files, free, monkeypatch):
    machine(files)
    monkeypatch.setattr(host.psutil, "virtual_memory", lambda: SimpleNamespace(available=100))
    assert quotas.free_bytes() == free
    assert host.free_bytes() == min(free, 100)


def test_the_memory_rate_is_taken_beyond_the_caches_of_all_threads(machine, monkeypatch):
    monkeypatch.setattr(host, "free_bytes", lambda: 2**40)
    assert [probe.memory_bytes(threads) // MIB for threads in (1, 64)] == [96, 512]  # where no cache is told of
    for core in range(64):
        for level, size, sharers in ((1, "32K", core), (2, "1024K", core), (3, "98304K", core // 8)):
            files = {"level": level, "size": size, "shared_cpu_list": sharers}
            machine({f"cpu{core}/cache/index{level}/{name}": content for name, content in files.items()})
    assert [probe.memory_bytes(threads) // MIB for threads in (1, 64)] == [2 * (1 + 96), 2 * (64 + 8 * 96)]
    monkeypatch.setattr(host, "free_bytes", lambda: 1000 * MIB)
    assert probe.memory_bytes(64) == 250 * MIB


def test_the_probe_streams_through_that_much(monkeypatch):
    sizes = set()

    def time_loop(loop, vector_bytes, values, seconds, found):
        sizes.add(values.nbytes)
        found[0] = 1

    monkeypatch.setattr(probe, "memory_bytes", lambda threads: 20 * MIB)
    monkeypatch.setattr(probe.CORE, "time_loop", time_loop)
    probe.probe(2, 16)
    assert max(sizes) == 10 * MIB


@pytest.mark.skipif(sys.platform == "darwin" or host.usable_cores() < 2, reason="needs two cores to be pinned to")
def test_workers_get_cores_of_their_own(tmp_path, monkeypatch):
    pytest.importorskip("jax")
    monkeypatch.setenv("FUSECOST_CACHE", str(tmp_path))
    two = host.allowed_cores()[:2]
    with ExitStack() as stack:

        def start(taking="from fusecost.support.pinning import take_cores; take_cores(1)"):
            telling = "print(*me.cpu_affinity(), flush=True); sys.stdin.read()"
            code = f"import psutil, sys; me = psutil.Process(); me.cpu_affinity({two}); {taking}; {telling}"
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            worker = stack.enter_context(subprocess.Popen([sys.executable, "-c", code], **pipes))
            return worker, list(map(int, worker.stdout.readline().split()))

        first, its_cores = start()
        assert its_cores == two[1:]
        assert start("from fusecost.compilers.xla.timer import XlaTimer; XlaTimer(1)")[1] == two[:1]
        assert start()[1] == two  # none is free
        first.communicate()
        assert start()[1] == its_cores
