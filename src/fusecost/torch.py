"""What goes with `torch.compile(model, backend="fusecost")`. See docs/torch-compile.md."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.utils import _pytree as pytree

from fusecost.compilers.inductor import backend
from fusecost.compilers.inductor.contest import contest
from fusecost.compilers.inductor.copies import deep_copy
from fusecost.compilers.inductor.gradients import Gradients
from fusecost.measure.tuning.racing import Comparison

__all__ = ["Comparison", "aoti_compile_and_package", "compare"]


def compare(
    function: Callable[..., Any],
    /,
    *arguments: Any,
    options: Mapping[str, Any] | None = None,
    backward: bool = False,
    **named: Any,
) -> Comparison:
    """Times a call under stock Inductor and under the backend, which gets the `options`.

    With `backward`, a call also takes the gradients. It runs on copies of the arguments and of the function, with its
    module, its closure and the globals that it names.
    """
    _, settings = backend.split_options(options)

    leaves, nesting = pytree.tree_flatten((arguments, named))
    tensors = {place: each for place, each in enumerate(leaves) if isinstance(each, torch.Tensor)}
    others = {place: each for place, each in enumerate(leaves) if place not in tensors}

    def compiled(**how: Any) -> Callable[[list[Any]], Any]:
        own, own_others = copied = deep_copy((function, others))
        gradients = Gradients(copied) if backward else None

        def call(*given: Any, **by_name: Any) -> Any:
            return own(*given, **by_name)

        def run(given: list[Any]) -> Any:
            by_place = own_others | dict(zip(tensors, given))
            positional, by_name = pytree.tree_unflatten([by_place[place] for place in range(len(leaves))], nesting)
            results = fast(*positional, **by_name)
            return (results, gradients.of(results, given)) if gradients else results

        call.__code__ = call.__code__.replace()  # Dynamo counts recompiles by the code object
        fast = inspect.unwrap(torch.compile)(call, dynamic=False, **how)  # `fusecost run` has wrapped it
        return run

    stock, ours = compiled(options=settings), compiled(backend=backend.compile_graph, options=dict(options or {}))
    return contest(stock, ours, list(tensors.values()), may_overwrite=True)


def aoti_compile_and_package(
    program: torch.export.ExportedProgram, *, package_path: Any = None, options: Mapping[str, Any] | None = None
) -> str:
    """PyTorch's function of this name, with our marks. `options` are the backend's; others go to Inductor."""
    return backend.compile_ahead_of_time(program, package_path, options)
