"""The training step that the neural networks share."""


def training_step(loss, optimiser, parameters, *batch):
    """One Optax update on `loss(parameters, *batch)`, as a function and its arguments."""
    import jax
    import optax

    def step(parameters, state, *batch):
        updates, state = optimiser.update(jax.grad(loss)(parameters, *batch), state, parameters)
        return optax.apply_updates(parameters, updates), state

    return step, [parameters, optimiser.init(parameters), *batch]
