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
