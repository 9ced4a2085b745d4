"""Optax: optimisers and losses."""

from . import program


def _update(inputs, optimiser, dtype="float32"):
    """One update of a layer's parameters from given gradients."""
    import optax

    def layer():
        width = inputs.size(256)
        return [inputs.normal(*shape, dtype=dtype) for shape in ((width, 4 * width), (4 * width,), (3, 3, 32, width))]

    def step(parameters, state, gradients):
        updates, state = optimiser.update(gradients, state, parameters)
        return optax.apply_updates(parameters, updates), state

    parameters = layer()
    return step, [parameters, optimiser.init(parameters), layer()]


@program(third_party=True)
def adafactor_update(inputs):
    import optax

    return _update(inputs, optax.adafactor(optax.cosine_decay_schedule(1e-3, 1000)))


@program(third_party=True)
def lion_update_bfloat16(inputs):
    import optax

    return _update(inputs, optax.chain(optax.clip(1.0), optax.lion(1e-4), optax.ema(0.99)), "bfloat16")


@program(third_party=True)
def guarded_lamb_update(inputs):
    import optax

    return _update(inputs, optax.apply_if_finite(optax.lamb(1e-3), max_consecutive_errors=3))


@program(third_party=True)
def ctc_gradient(inputs):
    import jax
    import jax.numpy as jnp
    import optax

    def loss(logits, labels):
        return optax.ctc_loss(logits, jnp.zeros(logits.shape[:2]), labels, jnp.zeros(labels.shape)).mean()

    batch = inputs.size(32)
    labels = 1 + inputs.integers(batch, inputs.size(30), below=31)
    return jax.value_and_grad(loss), [inputs.normal(batch, inputs.size(100), 32), labels]
