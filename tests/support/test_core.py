"""The compiled core: its boundary, its threads and its build."""

import ctypes
import random
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fuzzing import ROUNDS, real_fragments
from helpers import EXAMPLE, ROOT, shipped_documents

import fusecost
from fusecost.features import featurizer, program
from fusecost.features.encoding import Encoder
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.model.targets.target import Target
from fusecost.support.native import build
from fusecost.support.native.core import CORE, CoreError, Handle

TARGET = Target({"codegen": "cpp"})
FIRST_PLANS = f"""
import sys, threading, fusecost
from concurrent.futures import ThreadPoolExecutor
sys.setswitchinterval(1e-6)
graph, model, start = fusecost.load_graph({str(EXAMPLE)!r}), fusecost.load_model(), threading.Barrier(8)
def plan(_):
    start.wait()
    return fusecost.plan(graph, model)
first, *others = ThreadPoolExecutor(8).map(plan, range(8))
assert others == [first] * 7
"""


def test_python_calls_every_function_that_the_core_exports_and_no_other():
    exported = {name for unit in build.units() for name in re.findall(r"EXPORTED\((\w+)", unit.read_text())}
    sources = [path for part in build.FOLDER.parents[1].glob("*/") for path in part.rglob("*.py")]
    assert {name for path in sources for name in re.findall(r"\bCORE\.(\w+)", path.read_text())} == exported
    assert all(getattr(CORE, name).argtypes for name in exported)
    assert not hasattr(CORE, "nothing")


def test_wrong_arrays_and_handles_are_refused():
    its = program.program_of(fusecost.load_graph(EXAMPLE))
    groups, rows = its.encoded([Group((0, 1))]), featurizer.empty_rows(1)
    read_only = np.frombuffer(rows.tobytes(), np.float32)
    for wrong in (rows.astype(np.float64), featurizer.empty_rows(2)[:, ::2], read_only, rows.tolist(), None):
        with pytest.raises(ctypes.ArgumentError, match="argument 4"):
            CORE.one_kernel_rows(its.handle, groups, TARGET.handle, wrong)
    for arguments, problem in [
        ((TARGET.handle, groups, TARGET.handle, rows), "wrong kind"),
        ((its.handle, groups, TARGET.handle, rows.ravel()[1:]), "whole rows"),
        ((its.handle, groups[:-1], TARGET.handle, rows), "end too soon"),
        ((its.handle, groups, TARGET.handle, rows[:0]), "more groups"),
        ((its.handle, its.encoded([Group((0, 999))]), TARGET.handle, rows), "out of range"),
        ((its.handle, its.encoded([Group((1, 0))]), TARGET.handle, rows), "do not rise"),
    ]:
        with pytest.raises(CoreError, match=problem):
            CORE.one_kernel_rows(*arguments)


def test_a_damaged_stream_is_refused_or_read_without_harm():
    rng, graphs, refused = random.Random(0), list(map(fusecost.load_graph, real_fragments())), 0
    program.load_core()
    for _ in range(10 * ROUNDS):
        graph = rng.choice(graphs)
        numbers, count = Encoder(graph).numbers, len(dataflow_of(graph).nodes)
        for _ in range(rng.choice([1, 1, 3])):
            numbers[rng.randrange(len(numbers))] = rng.choice([-(2**63), -1, 0, 1, 2, 3, 7, 50, 2**40, 2**63 - 1])
        group, rows = program.program_of(graph).encoded([Group(tuple(range(count)))]), featurizer.empty_rows(1)
        try:
            handle = Handle(CORE.new_program, np.array(numbers, np.int64), count)
            CORE.one_kernel_rows(handle, group, TARGET.handle, rows)
            for is_triton in (False, True):
                CORE.inductor_rows(handle, group, TARGET.handle, is_triton, rows)
        except CoreError:
            refused += 1
    assert ROUNDS < refused < 9 * ROUNDS


def test_threads_that_share_a_graph_get_the_rows_that_one_gets():
    source = next(each for each in shipped_documents("inductor-cpu") if each["name"].startswith("bert"))
    graph = fusecost.load_graph(source)
    count = len(dataflow_of(graph).nodes)
    groups = [Group(tuple(range(start, min(start + size, count)))) for size in range(1, 12) for start in range(count)]
    expected = TARGET.featurize(fusecost.load_graph(source), groups)
    with ThreadPoolExecutor(8) as pool:
        assert all(np.array_equal(rows, expected) for rows in pool.map(TARGET.featurize, [graph] * 32, [groups] * 32))


def test_eight_threads_make_a_processs_first_plans_at_once():
    runs = [subprocess.run([sys.executable, "-c", FIRST_PLANS]).returncode for _ in range(5)]
    assert runs == [0] * 5


def test_both_digests_follow_every_file_wherever_it_is(tmp_path):
    package = shutil.copytree(ROOT / "src" / "fusecost", tmp_path / "fusecost", ignore=shutil.ignore_patterns("data"))
    code = (
        "from fusecost.support.native.build import sources_digest; from fusecost.compilers.planner import code_digest;"
        "print(sources_digest(), code_digest())"
    )

    def digests():
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()

    def append(path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(text)

    append(package / "model" / "core" / "trees.hpp", '#include "../../new/deep/moved.h"\n')
    append(package / "new" / "deep" / "moved.h", "")
    first = digests()
    append(package / "new" / "deep" / "moved.h", "// edited\n")
    second = digests()
    append(package / "new" / "deep" / "moved.py", "# edited\n")
    third = digests()
    assert (first[0] != second[0] == third[0], len({first[1], second[1], third[1]})) == (True, 3)
