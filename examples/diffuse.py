"""Prints the module in diffuse.hlo."""

import jax
import jax.numpy as jnp


def step(u, _):
    flux = jnp.tanh(jnp.roll(u, 1, 0) - u)
    return u + 0.1 * (flux - jnp.roll(flux, -1, 0)), None


def diffuse(u):
    return jax.lax.scan(step, u, length=20)[0].sum(1)


if __name__ == "__main__":
    print(jax.jit(diffuse).lower(jnp.ones((256, 256))).compile().as_text().rstrip())
