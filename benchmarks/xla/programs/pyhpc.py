"""Three kernels of the Veros ocean model, from a copy of pyhpc-benchmarks in the folder that PYHPC names."""

import os
import runpy
from pathlib import Path

from . import Unavailable, program


def _ocean_kernel(inputs, package, module, function):
    import jax.numpy as jnp

    if not os.environ.get("PYHPC"):
        raise Unavailable("PYHPC does not name a copy of pyhpc-benchmarks")
    # Run by path: that writes no bytecode, and their `benchmarks` package cannot clash with our folder.
    folder = Path(os.environ["PYHPC"], "benchmarks", package)
    generate_inputs = runpy.run_path(str(folder / "__init__.py"))["generate_inputs"]
    kernel = runpy.run_path(str(folder / f"{module}.py"))[function]
    cells = round(2**17 * inputs.scale**3)
    return kernel.__wrapped__, [jnp.asarray(array) for array in generate_inputs(cells)]


@program(third_party=True, x64=True, study=True)
def ocean_state(inputs):
    return _ocean_kernel(inputs, "equation_of_state", "eos_jax", "gsw_dHdT")


@program(third_party=True, x64=True, study=True)
def ocean_mixing(inputs):
    return _ocean_kernel(inputs, "isoneutral_mixing", "isoneutral_jax", "isoneutral_diffusion_pre")


@program(third_party=True, x64=True, study=True)
def ocean_turbulence(inputs):
    return _ocean_kernel(inputs, "turbulent_kinetic_energy", "tke_jax", "integrate_tke")
