"""Measures whole processes, of this checkout or of another one."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent


class Run(NamedTuple):
    seconds: float  # of the processor, so that other work on the machine counts less
    megabytes: float  # at the most


def use_one_core():
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])


def environment(checkout=None):
    """In which Python imports the checkout's fusecost, or else the usual one."""
    return os.environ | ({"PYTHONPATH": str(Path(checkout).resolve() / "src")} if checkout else {})


def measured(*arguments, checkout=None):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, *arguments], env=environment(checkout), **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0, arguments
    return Run(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000)
