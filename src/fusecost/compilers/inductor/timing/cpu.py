"""Builds and times Inductor's C++. Starting the compiler costs more than most kernels, so a batch is one file."""

import ast
import re
import subprocess
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from typing import Any

import torch
from torch._inductor.codecache import CppPythonBindingsCodeCache
from torch._inductor.cpp_builder import get_cpp_compiler
from torch._inductor.cpu_vec_isa import pick_vec_isa

from fusecost.measure.turns import Method, Run, seconds_of, take_turns
from fusecost.model.targets.local import local_device
from fusecost.support.host import cpu_name

METHOD = Method(least_rounds=5, most_rounds=16, seconds=0.05, warm_calls=1, summary=min)

_PRELUDE = "#include <torch/csrc/inductor/cpp_prefix.h>"


def describe() -> dict[str, Any]:
    compiler = subprocess.run([get_cpp_compiler(), "--version"], capture_output=True, text=True, check=True).stdout
    return {
        "compiler": f"Inductor C++ backend, torch {torch.__version__}, {compiler.splitlines()[0]}",
        "device": f"{cpu_name()}, {torch.backends.cpu.get_cpu_capability()}",
        "threads": torch.get_num_threads(),
        "device_spec": local_device(torch.get_num_threads(), vector_bytes()).to_json(),
    }


def vector_bytes() -> int:
    """Of the code that Inductor makes here. With no vector unit, one float32."""
    return max(pick_vec_isa().bit_width() // 8, 4)


@cache
def warm_up() -> None:
    """Has Inductor find the vector unit and compile its header, which takes seconds the first time."""
    CppPythonBindingsCodeCache.load_pybinding_async([], _PRELUDE, submit_fn=lambda build: None)


def exclusive() -> AbstractContextManager[object]:
    return nullcontext()


def build(sources: Sequence[str]) -> list[Callable[[list[torch.Tensor]], object]]:
    modules = [ast.parse(source) for source in sources]
    bindings = [
        (statement, tuple(ast.literal_eval(statement.value.args[0])), ast.literal_eval(statement.value.args[1]))
        for module in modules
        for statement in module.body
        if isinstance(statement, ast.Assign)
        and isinstance(statement.value, ast.Call)
        and ast.unparse(statement.value.func) == "async_compile.cpp_pybinding"
    ]
    distinct = {kernel: index for index, kernel in enumerate(dict.fromkeys(binding[1:] for binding in bindings))}
    kernels = _build_together(list(distinct))
    for statement, types, code in bindings:
        statement.value = ast.parse(f"built[{distinct[types, code]}]", mode="eval").body
    calls = []
    for module in modules:
        namespace: dict[str, Any] = {"built": kernels, "__name__": "candidate"}
        exec(compile(module, "<candidate>", "exec"), namespace)
        calls.append(namespace["call"])
    return calls


def times_us(calls: Sequence[Callable[[], object]]) -> list[tuple[float, float]]:
    """Each with its noise."""
    runs = [Run(partial(seconds_of, call)) for call in calls]
    take_turns(runs, METHOD)
    return [(run.time_us(METHOD), run.noise(METHOD)) for run in runs]


def _build_together(kernels: list[tuple[tuple[str, ...], str]]) -> list[Callable[..., None]]:
    """One entry point picks the kernel by number, so a call costs what Inductor's own binding does."""
    width = max((len(types) for types, _ in kernels), default=0)
    parts, cases = [_PRELUDE], []
    for index, (types, code) in enumerate(kernels):
        body = re.sub(r'extern "C"\s+void\s+kernel\(', f"static __attribute__((noinline)) void kernel{index}(", code)
        parts.append(body.replace(_PRELUDE, ""))
        arguments = ", ".join(f"({kind})p{width - len(types) + position}" for position, kind in enumerate(types))
        cases.append(f"case {index}: return kernel{index}({arguments});")
    parameters = "".join(f", void* p{position}" for position in range(width))
    parts.append(f'extern "C" void kernel(int64_t which{parameters}) {{ switch (which) {{ {" ".join(cases)} }} }}')
    entry = CppPythonBindingsCodeCache.load_pybinding(["int64_t", *["void*"] * width], "\n".join(parts) + "\n")
    unused = torch.empty(1)
    return [partial(entry, index, *[unused] * (width - len(types))) for index, (types, _) in enumerate(kernels)]
