"""`fusecost run`: the script must not notice."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest


@pytest.fixture
def run(tmp_path):
    def run_script(source, *flags, arguments=(), cache="cache"):
        (tmp_path / "script.py").write_text(source)
        command = [sys.executable, "-m", "fusecost", "run", *flags, "script.py", *arguments]
        environment = os.environ | {"FUSECOST_CACHE": str(tmp_path / cache)}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, input="typed")

    return run_script


def test_a_script_has_its_own_arguments_imports_streams_and_status(run, tmp_path):
    (tmp_path / "beside.py").touch()
    source = "import sys, beside; print(__name__, sys.argv, input(), 'numpy' in sys.modules); sys.exit(7)"
    ran = run(source, "--tune", "3", arguments=["--frozen", "-h", "a b"])
    assert (ran.returncode, ran.stdout) == (7, "__main__ ['script.py', '--frozen', '-h', 'a b'] typed False\n")
    assert "tried nothing" in ran.stderr


def test_a_scripts_error_is_its_own(run):
    ran = run("open('missing')", "--export", "tuned.json")
    assert ran.returncode == 1
    assert "FileNotFoundError" in ran.stderr
    assert "launcher" not in ran.stderr
    assert "the script failed, so" in ran.stderr


def test_what_a_script_defines_can_be_pickled_after_its_end(run):
    source = (
        "import atexit, os, pickle\nclass State: pass\natexit.register(lambda: print(len(pickle.dumps(State())) > 0))"
    )
    assert run(f"{source}\nprint(os.path.isabs(__file__))").stdout == "True\nTrue\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "give a script"),
        (["missing.py"], "no such script"),
        (["--tune", "3", "--frozen", __file__], "not allowed"),
        (["--tune", "long", __file__], "long"),
        (["--results", __file__, __file__], "goes with --frozen"),
        (["--frozen", "--results", __file__, __file__], "test_run.py"),
        (["--export", __file__, __file__], "overwrite"),
    ],
)
def test_bad_arguments_are_refused_before_the_script_starts(cli, words, cause):
    status, _, noted = cli("run", *words)
    assert status == 2
    assert cause in noted


JAX = """
import os
os.environ["JAX_ENABLE_X64"] = "1"
import jax, jax.numpy as jnp

@jax.jit
def diffuse(field):
    for axis in (0, 1, 0, 1):
        field = 0.25 * (jnp.roll(field, 1, axis) + jnp.roll(field, -1, axis)) + 0.5 * field
    return field

for side in SIDES:
    print(diffuse(jnp.ones((side, side))).dtype)
"""
TORCH = """
import torch
torch.set_num_threads(1)

@torch.compile
def diffuse(x, b):
    return x * b.atan().erf().tan().sin()

for side in SIDES:
    print(diffuse(torch.ones(side, side, dtype=torch.float64), torch.ones(side, dtype=torch.float64)).numpy().dtype)
"""


@pytest.mark.parametrize(("library", "source"), [("jax", JAX), ("torch", TORCH)], ids=["jax", "torch"])
def test_a_script_is_tuned_once_and_then_frozen_on_another_machine(run, library, source):
    if not find_spec(library):
        pytest.skip(f"needs {library}")
    first = run(source.replace("SIDES", "[512]"), "--export", "tuned.json")
    assert (first.returncode, first.stdout) == (0, "float64\n")
    [row] = [line for line in first.stderr.splitlines() if line.startswith("  diffuse")]
    assert "measured" in row or "busy" in row

    frozen = run(source.replace("SIDES", "[512, 300]"), "--frozen", "--results", "tuned.json", cache="empty")
    rows = [line for line in frozen.stderr.splitlines() if line.startswith("  diffuse")]
    assert ["no stored result" in each for each in rows] == [False, True]
    assert rows[0].split()[:4] == row.split()[:4]
    assert "recalled" in rows[0]
