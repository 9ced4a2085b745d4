"""JAX-CFD: finite-volume and spectral fluid solvers."""

from . import program


def _periodic_grid(side, dimensions=2):
    import jax_cfd.base as cfd

    return cfd.grids.Grid((side,) * dimensions, domain=((0, 6.28),) * dimensions)


def _velocity(grid, components):
    import jax_cfd.base as cfd

    boundary = cfd.boundaries.periodic_boundary_conditions(grid.ndim)
    arrays = [cfd.grids.GridArray(values, face, grid) for values, face in zip(components, grid.cell_faces)]
    return tuple(cfd.grids.GridVariable(array, boundary) for array in arrays)


def _on_arrays(step, grid):
    return lambda *components: [component.data for component in step(_velocity(grid, components))]


@program(third_party=True, study=True)
def navier_stokes(inputs):
    import jax_cfd.base as cfd

    grid = _periodic_grid(inputs.size(256))
    step = cfd.equations.semi_implicit_navier_stokes(density=1.0, viscosity=1e-3, dt=1e-3, grid=grid)
    return _on_arrays(step, grid), [inputs.normal(*grid.shape), inputs.normal(*grid.shape)]
