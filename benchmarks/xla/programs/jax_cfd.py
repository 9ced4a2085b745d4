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


@program(third_party=True, benchmark=True)
def spectral_turbulence(inputs):
    """Two pseudo-spectral steps of decaying turbulence."""
    import jax.numpy as jnp
    import jax_cfd.base as cfd
    import jax_cfd.spectral as spectral

    grid = _periodic_grid(inputs.size(256, multiple_of=2))
    equation = spectral.equations.NavierStokes2D(1e-3, grid, smooth=True)
    steps = cfd.funcutils.repeated(spectral.time_stepping.crank_nicolson_rk4(equation, 1e-3), 2)
    return lambda vorticity: jnp.fft.irfftn(steps(jnp.fft.rfftn(vorticity))), [inputs.normal(*grid.shape)]


@program(third_party=True)
def forced_flow_3d(inputs):
    import jax_cfd.base as cfd

    grid = _periodic_grid(inputs.size(32), dimensions=3)
    forcing = cfd.forcings.kolmogorov_forcing(grid)
    step = cfd.equations.semi_implicit_navier_stokes(density=1.0, viscosity=1e-3, dt=1e-3, grid=grid, forcing=forcing)
    return _on_arrays(step, grid), [inputs.normal(*grid.shape) for _ in range(3)]


@program(third_party=True)
def advection_gradient(inputs):
    import jax
    import jax_cfd.base as cfd

    grid = _periodic_grid(inputs.size(192))

    def loss(components):
        velocity = _velocity(grid, components)
        return (cfd.advection.advect_van_leer(velocity[0], velocity, 1e-3).data ** 2).mean()

    return jax.grad(loss), [[inputs.normal(*grid.shape), inputs.normal(*grid.shape)]]
