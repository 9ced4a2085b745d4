"""Writes the optimised HLO of random programs, to profile: `write_random.py OUT FIRST_SEED COUNT`."""

import random
import sys
from pathlib import Path

import jax
from optimised import optimised_text

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from random_jax import RandomProgram

FAMILIES = 8
DTYPES = ["float32"] * 7 + ["float64"] * 2 + ["bfloat16"]


def main(folder: Path, seeds: range) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        rng = random.Random(seed)
        dtype = rng.choice(DTYPES)
        jax.config.update("jax_enable_x64", dtype == "float64")
        elements = round(2 ** rng.triangular(9, 22, 17))
        program = RandomProgram(seed, elements, dtype, has_control_flow=False)
        text = optimised_text(program.function, program.arrays)
        (folder / f"random{seed % FAMILIES}.{seed}.hlo").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    first, count = map(int, sys.argv[2:])
    main(Path(sys.argv[1]), range(first, first + count))
