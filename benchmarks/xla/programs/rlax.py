"""RLax: the losses of reinforcement learning."""

from . import program


@program(third_party=True, benchmark=True)
def impala_gradient(inputs):
    """V-trace, policy gradient and entropy losses over a batch of trajectories."""
    import jax
    import jax.numpy as jnp
    import rlax

    def trajectory_loss(logits, values, behaviour, actions, rewards):
        ones = jnp.ones_like(rewards)
        ratios = rlax.categorical_importance_sampling_ratios(logits, behaviour, actions)
        vtrace = rlax.vtrace_td_error_and_advantage(values[:-1], values[1:], rewards, 0.99 * ones, ratios)
        policy = rlax.policy_gradient_loss(logits, actions, vtrace.pg_advantage, ones)
        return policy + 0.5 * (vtrace.errors**2).mean() + 0.01 * rlax.entropy_loss(logits, ones)

    batch, steps = inputs.size(64), inputs.size(100)
    outputs = [inputs.normal(batch, steps, 18), inputs.normal(batch, steps + 1)]
    experience = [inputs.normal(batch, steps, 18), inputs.integers(batch, steps, below=18), inputs.normal(batch, steps)]
    return jax.value_and_grad(lambda *arrays: jax.vmap(trajectory_loss)(*arrays).mean(), (0, 1)), outputs + experience


@program(third_party=True)
def categorical_q_gradient(inputs):
    import jax
    import jax.numpy as jnp
    import rlax

    def loss(logits, action, reward, next_logits):
        atoms = jnp.linspace(-10, 10, 51)
        return rlax.categorical_q_learning(atoms, logits, action, reward, 0.99, atoms, next_logits)

    batch = inputs.size(256)
    logits, next_logits = (inputs.normal(batch, 6, 51) for _ in range(2))
    return jax.vmap(jax.grad(loss)), [logits, inputs.integers(batch, below=6), inputs.normal(batch), next_logits]


@program(third_party=True)
def quantile_q_gradient(inputs):
    import jax
    import jax.numpy as jnp
    import rlax

    batch, quantiles = inputs.size(64), inputs.size(100)

    def loss(values, action, reward, next_values):
        levels = (jnp.arange(quantiles) + 0.5) / quantiles
        return rlax.quantile_q_learning(values, levels, action, reward, 0.99, next_values, next_values, 1.0)

    values, next_values = (inputs.normal(batch, quantiles, 6) for _ in range(2))
    return jax.vmap(jax.grad(loss)), [values, inputs.integers(batch, below=6), inputs.normal(batch), next_values]
