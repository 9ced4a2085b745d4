"""Gymnax: reinforcement learning environments."""

from . import program


def _random_rollouts(inputs, name, environments, steps):
    import gymnax
    import jax

    environment, settings = gymnax.make(name)

    def step(state, key):
        action_key, step_key = jax.random.split(key)
        action = environment.action_space(settings).sample(action_key)
        observation, state, reward, *_ = environment.step(step_key, state, action, settings)
        return state, (observation, reward)

    def rollout(key):
        reset_key, steps_key = jax.random.split(key)
        _, state = environment.reset(reset_key, settings)
        return jax.lax.scan(step, state, jax.random.split(steps_key, steps))[1]

    return jax.vmap(rollout), [inputs.keys(inputs.size(environments))]


@program(third_party=True, benchmark=True)
def pendulum_rollouts(inputs):
    return _random_rollouts(inputs, "Pendulum-v1", environments=512, steps=100)


@program(third_party=True)
def acrobot_rollouts(inputs):
    return _random_rollouts(inputs, "Acrobot-v1", environments=4096, steps=8)


@program(third_party=True)
def breakout_rollouts(inputs):
    return _random_rollouts(inputs, "Breakout-MinAtar", environments=256, steps=8)
