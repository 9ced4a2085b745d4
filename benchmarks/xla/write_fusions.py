"""Writes the fusions of programs as the pass reads them, as OUT/<family>.<name>.json: `write_fusions.py OUT COUNT`.

The programs are those of `programs`, and COUNT random ones.
"""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
from jax.extend import xla
from programs import PROGRAMS, Unavailable

from fusecost.compilers.decision import Decision
from fusecost.compilers.xla.hook import Pass
from fusecost.readers.graph_json import graph_to_json
from fusecost.support.json_text import json_bytes

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from random_reductions import RandomReductions

RANDOM_FAMILIES = 8


def random_program(seed: int) -> tuple[Callable, list]:
    rng = random.Random(f"{jax.__version__} {seed}")
    dtype = "float64" if rng.random() < 0.15 else "float32"
    jax.config.update("jax_enable_x64", dtype == "float64")
    program = RandomReductions(rng.getrandbits(32), round(2 ** rng.triangular(11, 22, 18)), dtype)
    return program.function, program.arrays


def builders(count: int) -> Iterator[tuple[str, Callable]]:
    yield from ((f"random{seed % RANDOM_FAMILIES}.{seed}", partial(random_program, seed)) for seed in range(count))
    yield from ((f"{program.library}.{name}", program.build) for name, program in PROGRAMS.items())


def write(build: Callable, path: Path) -> None:
    jax.config.update("jax_disable_most_optimizations", True)  # a builder compiles hundreds of ops to run each once
    function, arguments = build()
    jax.config.update("jax_disable_most_optimizations", False)
    lowered = jax.jit(function).lower(*arguments)

    def keep(graph) -> Decision:
        path.write_bytes(json_bytes(graph_to_json(replace(graph, name=path.stem))))
        return Decision({}, 0)

    def look(proto: bytes) -> None:
        Pass(keep).rewrite(proto)
        raise InterruptedError  # the rest of the compile is of no use

    xla.register_hlo_module_transformation(look, name="look", platforms="cpu")
    with suppress(jax.errors.JaxRuntimeError):
        lowered.compile()
    xla.clear_hlo_module_transformation("look", platforms="cpu")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, build in builders(int(sys.argv[2])):
        try:
            write(build, folder / f"{name}.json")
        except Unavailable as error:
            print(f"skipped {name}: {error}", file=sys.stderr)
