"""Every JAX case. Each function is ready for `jax.jit`, and all of its arguments are arrays."""

from . import Case, jax_geometry, jax_libraries, jax_reports

CASES: dict[str, Case] = jax_reports.CASES | jax_libraries.CASES | jax_geometry.CASES
