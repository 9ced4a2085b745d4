"""Exponax: spectral solvers of semi-linear PDEs."""

from . import program


def _smooth_field(inputs, dimensions, points):
    import exponax

    return exponax.ic.RandomTruncatedFourierSeries(dimensions, cutoff=5, max_one=True)(points, key=inputs.key())


@program(third_party=True, benchmark=True)
def kuramoto_sivashinsky(inputs):
    import exponax

    points = inputs.size(200)
    stepper = exponax.stepper.KuramotoSivashinskyConservative(1, 100.0, points, 0.1)
    return exponax.rollout(stepper, 500, include_init=True), [_smooth_field(inputs, 1, points)]


@program(third_party=True)
def cahn_hilliard(inputs):
    import exponax

    points = inputs.size(128)
    stepper = exponax.stepper.reaction.CahnHilliard(2, 1.0, points, 1e-3, order=4)
    return exponax.repeat(stepper, 4), [_smooth_field(inputs, 2, points)]


@program(third_party=True)
def burgers_gradient(inputs):
    import exponax
    import jax

    points = inputs.size(96)
    stepper = exponax.stepper.Burgers(2, 1.0, points, 1e-3)

    def loss(start, target):
        return exponax.metrics.mean_metric(exponax.metrics.nRMSE, jax.vmap(stepper)(start), target)

    return jax.grad(loss), [inputs.normal(4, 2, points, points) for _ in range(2)]
