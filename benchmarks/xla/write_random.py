"""Writes the optimised HLO of random programs, to profile: `python benchmarks/xla/write_random.py OUT FIRST_SEED COUNT`."""

import random
import sys
from pathlib import Path

import jax
from jax.extend import xla
from jaxlib import _hlo

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from random_jax import RandomProgram

FAMILIES = 8
DTYPES = ["float32"] * 7 + ["float64"] * 2 + ["bfloat16"]


class SeenError(Exception):
    """Ends a compile before it generates code, which is most of its time."""


def main(folder: Path, seeds: range) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    modules = []

    def keep(proto: bytes) -> None:
        modules.append(_hlo.HloModule.from_serialized_hlo_module_proto(proto).to_string())
        raise SeenError

    for seed in seeds:
        rng = random.Random(seed)
        dtype = rng.choice(DTYPES)
        jax.config.update("jax_enable_x64", dtype == "float64")
        elements = round(2 ** rng.triangular(9, 22, 17))
        program = RandomProgram(seed, elements, dtype, has_control_flow=False)
        lowered = jax.jit(program.function).lower(*program.arrays)
        xla.register_hlo_module_transformation(keep, name="keep", platforms="cpu")
        try:
            lowered.compile()
        except jax.errors.JaxRuntimeError:
            (folder / f"random{seed % FAMILIES}.{seed}.hlo").write_text(modules.pop())
        xla.clear_hlo_module_transformation("keep", platforms="cpu")


if __name__ == "__main__":
    first, count = map(int, sys.argv[2:])
    main(Path(sys.argv[1]), range(first, first + count))
