"""Compiles a function as far as the graph that the JAX pass would be given."""

import os
import re
from math import prod

import jax
from jax.extend import xla
from libraries import JAX as LIBRARIES

from fusecost.compilers.decision import Decision
from fusecost.compilers.xla.hook import Pass

__all__ = ["LIBRARIES", "first_array", "graph_of", "probe"]

os.environ["KERAS_BACKEND"] = "jax"
jax.config.update("jax_enable_compilation_cache", False)


class _SeenError(Exception):
    """Ends a compile before it generates code, which is most of its time."""


def first_array(result):
    return _arrays_in(result)[0]


def probe(function, arrays, manner) -> tuple[int, int]:
    """How many ops it has, and the elements of its largest value."""
    with jax.enable_x64(manner.dtype == "float64"):
        text = str(
            jax.make_jaxpr(_as_asked(function, arrays, manner._replace(is_gradient=False)))(*_inputs(arrays, manner))
        )
    shapes = re.findall(r":\w+\[([\d,]+)\]", text)
    return text.count(" = "), max(prod(map(int, shape.split(","))) for shape in shapes)


def graph_of(function, arrays, manner):
    with jax.enable_x64(manner.dtype == "float64"):
        return graph_of_call(_as_asked(function, arrays, manner), _inputs(arrays, manner))


def graph_of_call(function, arguments):
    """None if it has no fusion that the pass could change."""
    graphs = []

    def keep(proto: bytes) -> None:
        Pass(lambda graph: graphs.append(graph) or Decision({})).rewrite(proto)
        raise _SeenError

    lowered = jax.jit(function).lower(*arguments)
    xla.register_hlo_module_transformation(keep, name="keep", platforms="cpu")
    try:
        lowered.compile()
    except jax.errors.JaxRuntimeError:
        pass
    finally:
        xla.clear_hlo_module_transformation("keep", platforms="cpu")
    return graphs[0] if graphs else None


def _as_asked(function, arrays, manner):
    """Much of JAX's code is written for one example. If it `is_rearranged`, it is mapped over the first axis."""

    def results(*inputs):
        found = _arrays_in(function(*inputs))
        return found[0], found[1:]

    axes = [0 if each.shape[:1] == arrays[0].shape[:1] else None for each in arrays]
    run = jax.vmap(results, axes) if manner.is_rearranged else results
    floats = [place for place, each in enumerate(arrays) if not each.below]
    return jax.grad(lambda *inputs: (run(*inputs)[0] ** 2).sum(), floats) if manner.is_gradient else run


def _arrays_in(result):
    return [each for each in jax.tree.leaves(result) if isinstance(each, jax.Array)]


def _inputs(arrays, manner):
    return [jax.ShapeDtypeStruct(shape, "int32" if below else manner.dtype) for shape, below in arrays]
