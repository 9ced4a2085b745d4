"""evosax: evolution strategies."""

from . import program


def _rastrigin(population):
    import jax.numpy as jnp

    return (population**2 + 10 - 10 * jnp.cos(2 * jnp.pi * population)).sum(-1)


def _ten_generations(inputs, strategy, *start):
    import jax

    settings = strategy.default_params

    def generation(state, key):
        ask_key, tell_key = jax.random.split(key)
        population, state = strategy.ask(ask_key, state, settings)
        state, _ = strategy.tell(tell_key, population, _rastrigin(population), state, settings)
        return state, state.best_fitness

    def evolve(state, keys):
        state, history = jax.lax.scan(generation, state, keys)
        return state.best_solution, history

    return evolve, [strategy.init(inputs.key(), *start, settings), inputs.keys(10)]


@program(third_party=True, benchmark=True)
def cma_evolution(inputs):
    from evosax.algorithms import CMA_ES

    mean = inputs.normal(inputs.size(64))
    return _ten_generations(inputs, CMA_ES(population_size=inputs.size(32), solution=mean), mean)


@program(third_party=True)
def natural_evolution(inputs):
    from evosax.algorithms import Open_ES

    mean = inputs.normal(inputs.size(1000))
    return _ten_generations(inputs, Open_ES(population_size=inputs.size(128, multiple_of=2), solution=mean), mean)


@program(third_party=True)
def genetic_algorithm(inputs):
    from evosax.algorithms import SimpleGA

    population = inputs.normal(inputs.size(256), inputs.size(200))
    strategy = SimpleGA(population_size=len(population), solution=population[0])
    return _ten_generations(inputs, strategy, population, _rastrigin(population))
