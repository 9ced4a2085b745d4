"""JAX MD: molecular dynamics."""

from . import program


def _shaken_lattice(inputs, usual_side, dimensions, spacing, dtype="float32"):
    """Positions near the sites of a cubic lattice, and the side of their box."""
    import jax.numpy as jnp

    side = inputs.size(usual_side)
    sites = jnp.indices((side,) * dimensions, dtype).reshape(dimensions, -1).T
    return spacing * (sites + inputs.uniform(*sites.shape, low=0.45, high=0.55, dtype=dtype)), spacing * side


@program(third_party=True, benchmark=True)
def thermostat_with_neighbours(inputs):
    """Five Nose-Hoover steps of a Lennard-Jones liquid, with a neighbour list that is rebuilt when it is stale."""
    import jax
    from jax_md import energy, simulate, space

    positions, box = _shaken_lattice(inputs, 10, 3, spacing=1.1)
    displacement, shift = space.periodic(box)
    neighbour_list, potential = energy.lennard_jones_neighbor_list(displacement, box)
    start, advance = simulate.nvt_nose_hoover(potential, shift, dt=5e-3, kT=1.0)
    neighbours = neighbour_list.allocate(positions)

    def step(_, carried):
        state, neighbours = carried
        neighbours = neighbours.update(state.position)
        return advance(state, neighbor=neighbours), neighbours

    def run(state, neighbours):
        state, _ = jax.lax.fori_loop(0, 5, step, (state, neighbours))
        return state.position, state.momentum

    return run, [start(inputs.key(), positions, neighbor=neighbours), neighbours]


@program(third_party=True)
def soft_sphere_descent(inputs):
    from jax_md import energy, minimize, space

    positions, box = _shaken_lattice(inputs, 22, 2, spacing=0.9)
    displacement, shift = space.periodic(box)
    start, advance = minimize.fire_descent(energy.soft_sphere_pair(displacement), shift)
    return lambda positions: advance(start(positions)).position, [positions]


@program(third_party=True)
def silicon_forces(inputs):
    """The three-body Stillinger-Weber potential."""
    from jax_md import energy, quantity, space

    positions, box = _shaken_lattice(inputs, 4, 3, spacing=2.7)
    displacement, _ = space.periodic(box)
    return quantity.force(energy.stillinger_weber(displacement)), [positions]


@program(third_party=True, x64=True)
def morse_langevin(inputs):
    from jax_md import energy, simulate, space

    positions, box = _shaken_lattice(inputs, 7, 3, spacing=1.1, dtype="float64")
    displacement, shift = space.periodic(box)
    start, advance = simulate.nvt_langevin(energy.morse_pair(displacement), shift, dt=1e-3, kT=0.5)
    return lambda state: advance(state).momentum, [start(inputs.key(), positions)]
