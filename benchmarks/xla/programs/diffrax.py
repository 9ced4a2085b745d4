"""Diffrax: ordinary and stochastic differential equations."""

from . import program


@program(third_party=True, study=True)
def reaction_diffusion(inputs):
    """Ten Heun steps of the Gray-Scott system."""
    import diffrax
    import jax.numpy as jnp

    def laplacian(field):
        return sum(jnp.roll(field, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4 * field

    def gray_scott(time, state, _):
        u, v = state
        return 0.16 * laplacian(u) - u * v * v + 0.035 * (1 - u), 0.08 * laplacian(v) + u * v * v - 0.1 * v

    def solve(u, v):
        return diffrax.diffeqsolve(diffrax.ODETerm(gray_scott), diffrax.Heun(), 0, 1, 0.1, (u, v)).ys

    side = inputs.size(256)
    u, v = (inputs.uniform(side, side, low=0.5, high=1.5) for _ in range(2))
    return solve, [u, v / 4]


@program(third_party=True, benchmark=True)
def predator_prey_ensemble(inputs):
    """Lotka-Volterra from many starts, with adaptive steps and dense saves."""
    import diffrax
    import jax
    import jax.numpy as jnp

    def lotka_volterra(time, state, _):
        prey, predators = state
        return 0.1 * prey - 0.02 * prey * predators, 0.02 * prey * predators - 0.4 * predators

    def solve(prey, predators):
        term = diffrax.ODETerm(lotka_volterra)
        saves = diffrax.SaveAt(ts=jnp.linspace(0, 140, 50))
        controller = diffrax.PIDController(rtol=1e-4, atol=1e-4)
        start = (prey, predators)
        return diffrax.diffeqsolve(
            term, diffrax.Tsit5(), 0, 140, 0.1, start, saveat=saves, stepsize_controller=controller
        ).ys

    return jax.vmap(solve), [inputs.uniform(inputs.size(512), low=5, high=15) for _ in range(2)]


@program(third_party=True)
def stochastic_paths(inputs):
    import diffrax
    import jax

    def solve(key, start):
        noise = diffrax.VirtualBrownianTree(0, 1, tol=1e-2, shape=(), key=key)
        drift = diffrax.ODETerm(lambda time, y, _: y - y**3)
        diffusion = diffrax.ControlTerm(lambda time, y, _: 0.1 * time, noise)
        return diffrax.diffeqsolve(diffrax.MultiTerm(drift, diffusion), diffrax.Euler(), 0, 1, 0.05, start).ys

    paths = inputs.size(2048)
    return jax.vmap(solve), [inputs.keys(paths), inputs.normal(paths)]


@program(third_party=True)
def neural_ode_gradient(inputs):
    import diffrax
    import jax

    def field(time, y, weights):
        return jax.nn.tanh(jax.nn.softplus(y @ weights[0]) @ weights[1])

    def loss(weights, start):
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(field), diffrax.Bosh3(), 0, 1, 0.125, start, args=weights, max_steps=8
        )
        return (solution.ys**2).mean()

    width = inputs.size(64)
    weights = [inputs.normal(16, width) / 4, inputs.normal(width, 16) / 8]
    return jax.grad(loss), [weights, inputs.normal(inputs.size(512), 16)]


@program(third_party=True, x64=True)
def stiff_kinetics(inputs):
    """Robertson's reactions at many rates, with an implicit solver."""
    import diffrax
    import jax
    import jax.numpy as jnp

    def robertson(time, y, rate):
        made = rate * y[0] - 1e4 * y[1] * y[2]
        spent = 3e7 * y[1] ** 2
        return jnp.stack([-made, made - spent, spent])

    def solve(rate):
        term = diffrax.ODETerm(robertson)
        controller = diffrax.PIDController(rtol=1e-5, atol=1e-7)
        start = jnp.array([1.0, 0.0, 0.0])
        return diffrax.diffeqsolve(term, diffrax.Kvaerno3(), 0, 1, 2e-4, start, rate, stepsize_controller=controller).ys

    return jax.vmap(solve), [inputs.uniform(inputs.size(256), low=0.02, high=0.06, dtype="float64")]
