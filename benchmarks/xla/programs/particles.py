"""Hand-written particle simulations."""

from . import program


@program(study=True)
def lennard_jones(inputs):
    """Forces between all pairs in a periodic box."""
    import jax
    import jax.numpy as jnp

    box = 9

    def energy(positions):
        offsets = positions[:, None] - positions[None]
        offsets = offsets - box * jnp.round(offsets / box)
        squared = (offsets * offsets).sum(-1) + jnp.eye(len(positions))
        attraction = 1 / squared**3
        return jnp.where(squared < 6, 4 * (attraction * attraction - attraction), 0).sum()

    return jax.grad(energy), [inputs.uniform(inputs.size(400), 3, high=box)]


@program(x64=True)
def gravity(inputs):
    """A leapfrog step of softened N-body gravity."""

    def acceleration(positions, masses):
        offsets = positions[None] - positions[:, None]
        pull = masses * ((offsets**2).sum(-1) + 0.01) ** -1.5
        return (pull[..., None] * offsets).sum(1)

    def step(positions, velocities, masses):
        velocities = velocities + 0.005 * acceleration(positions, masses)
        positions = positions + 0.01 * velocities
        return positions, velocities + 0.005 * acceleration(positions, masses)

    bodies = inputs.size(500)
    positions, velocities = (inputs.normal(bodies, 3, dtype="float64") for _ in range(2))
    return step, [positions, velocities, inputs.uniform(bodies, dtype="float64")]


@program()
def particle_in_cell(inputs):
    """A step of a one-dimensional plasma: deposit the charge, solve for the field, push the particles."""
    import jax.numpy as jnp

    cells = inputs.size(512)

    def step(positions, velocities):
        left = jnp.floor(positions).astype(int)
        right = (left + 1) % cells
        share = positions - left
        charge = jnp.zeros(cells).at[left].add(1 - share).at[right].add(share)
        field = jnp.cumsum(charge / charge.mean() - 1)
        velocities = velocities + 0.1 * ((1 - share) * field[left] + share * field[right])
        return (positions + 0.1 * velocities) % cells, velocities

    count = inputs.size(100_000)
    return step, [inputs.uniform(count, high=cells), inputs.normal(count)]
