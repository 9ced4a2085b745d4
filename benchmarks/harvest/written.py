"""Adds the JAX programs of benchmarks/xla, or random ones, to a harvest; see docs/data.md."""

import argparse
import random
import sys
from pathlib import Path

from run import write

BENCHMARKS = Path(__file__).parents[1]
RANDOM_FAMILIES = 8


def jax_programs(count: int):
    from programs import PROGRAMS

    for name, program in PROGRAMS.items():
        yield f"{program.library}.{name}", lambda program=program: program.build(random.uniform(0.7, 1.4))


def jax_random(count: int):
    import jax
    from random_jax import RandomProgram

    def build(seed: int):
        rng = random.Random(seed)
        dtype = rng.choice(["float32"] * 7 + ["float64"] * 2 + ["bfloat16"])
        jax.config.update("jax_enable_x64", dtype == "float64")
        program = RandomProgram(seed, round(2 ** rng.triangular(12, 21, 17)), dtype, has_control_flow=False)
        return program.function, program.arrays

    for seed in range(1000, 1000 + count):
        yield f"random{seed % RANDOM_FAMILIES}.{seed}", lambda seed=seed: build(seed)


def main() -> None:
    suites = {suite.__name__: suite for suite in (jax_programs, jax_random)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=suites)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=200, help="of random programs")
    options = parser.parse_args()
    sys.path += [str(BENCHMARKS / "xla"), str(BENCHMARKS.parent / "tests")]
    import jax
    from under_jax import graph_of_call

    for name, build in suites[options.suite](options.count):
        try:
            jax.config.update("jax_disable_most_optimizations", True)  # a builder compiles hundreds of ops to run once
            call = build()
            jax.config.update("jax_disable_most_optimizations", False)
            if graph := graph_of_call(*call):
                write(graph, name, options.folder)
        except Exception as error:  # a library can fail in any way on a JAX that it was not written for
            print(f"skipped {name}: {error!r}"[:200], file=sys.stderr)


if __name__ == "__main__":
    main()
