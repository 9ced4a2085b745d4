"""Child processes: that they end with their descendants, and that what they print is bounded."""

import os
import subprocess
import sys

import psutil
import pytest

from fusecost.support.processes import TAIL_BYTES, Process, Tail

PARENT = """
import subprocess, sys
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], start_new_session={leaves})
print(child.pid, flush=True)
{then}
"""


def started(code):
    return Process([sys.executable, "-c", code], {}, quiet=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def is_gone(process):
    for _ in range(1000):
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
            process.wait(0.01)
        except psutil.TimeoutExpired:
            continue
        except psutil.NoSuchProcess:
            return True
    return False


@pytest.mark.parametrize("leaves_the_group", [False, True])
@pytest.mark.parametrize("ending", ["end", "finish"])
def test_descendants_end_with_a_process(monkeypatch, leaves_the_group, ending):
    monkeypatch.delattr(os, "waitid", raising=False)  # as on macOS
    process = started(PARENT.format(leaves=leaves_the_group, then="sys.stdin.read(); sys.exit(7)"))
    child = psutil.Process(int(process._process.stdout.readline()))
    assert process.is_alive
    if ending == "end":
        assert process.end() != 7
    else:
        assert process.finish(seconds=60) == 7
    assert not process.is_alive
    assert is_gone(child)


def test_what_a_crashed_process_left_is_ended():
    process = started(PARENT.format(leaves=False, then="sys.exit(3)"))
    child = psutil.Process(int(process._process.stdout.readline()))
    while process.is_alive:
        pass
    assert is_gone(child)
    assert process.end() == 3


def test_a_flood_is_stored_nowhere_and_its_last_line_is_kept():
    flood = "import os, stat\nfor _ in range(1000): os.write(2, b'x' * 50_000)\n"
    process = started(flood + "os.write(2, b'\\nis a file: %r\\n' % stat.S_ISREG(os.fstat(2).st_mode))")
    assert process.finish(seconds=60) == 0
    assert process.last_words() == "is a file: False"


def test_a_tail_is_bounded():
    tail = Tail()
    with open(tail.writing_end, "wb") as pipe:
        pipe.write(b"a" * 10 * TAIL_BYTES + b"end")
    assert tail.text() == "a" * (TAIL_BYTES - 3) + "end"


def test_a_command_that_cannot_start_leaves_no_pipe_open(tmp_path):
    before = len(os.listdir("/dev/fd"))
    for _ in range(50):
        with pytest.raises(FileNotFoundError):
            Process([str(tmp_path / "absent")], {}, quiet=True)
    assert len(os.listdir("/dev/fd")) < before + 40
