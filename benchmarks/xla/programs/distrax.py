"""Distrax: distributions and bijectors."""

from . import program


@program(third_party=True)
def spline_flow_gradient(inputs):
    import distrax
    import jax

    def loss(knots, x):
        flow = distrax.Transformed(distrax.Normal(0.0, 1.0), distrax.RationalQuadraticSpline(knots, -3.0, 3.0))
        return -flow.log_prob(x).mean()

    shape = (inputs.size(128), inputs.size(64))
    return jax.value_and_grad(loss), [inputs.normal(*shape, 25), inputs.normal(*shape)]


@program(third_party=True)
def squashed_gaussian_policy(inputs):
    import distrax
    import jax

    def act(key, mean, spread):
        gaussian = distrax.MultivariateNormalDiag(mean, jax.nn.softplus(spread))
        policy = distrax.Transformed(gaussian, distrax.Block(distrax.Tanh(), 1))
        prior = distrax.MultivariateNormalDiag(0 * mean)
        return policy.sample_and_log_prob(seed=key), gaussian.kl_divergence(prior)

    batch = inputs.size(4096)
    return act, [inputs.key(), inputs.normal(batch, 17), inputs.normal(batch, 17)]


@program(third_party=True)
def hidden_markov(inputs):
    import distrax
    import jax

    def decode(transitions, means, observations):
        start = distrax.Categorical(logits=transitions[0])
        model = distrax.HMM(start, distrax.Categorical(logits=transitions), distrax.Normal(means, 1.0))
        return model.forward_backward(observations), model.viterbi(observations)

    states = inputs.size(16)
    arrays = [inputs.normal(states, states), inputs.normal(states), inputs.normal(inputs.size(128), 50)]
    return jax.vmap(decode, (None, None, 0)), arrays
