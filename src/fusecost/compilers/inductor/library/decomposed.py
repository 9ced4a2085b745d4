"""Finds the nodes that a composite op has become.

A node's metadata names the line of Dynamo's graph that it comes from, but neither the op's arguments nor what later
passes did to it. So that only gives a guess: the ATen calls that the line makes. Each is decomposed again by itself,
and stands only for nodes that are the same, op for op and argument for argument.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher, no_python_dispatcher
from torch._guards import tracing
from torch._inductor import config
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.fx_passes.joint_graph import joint_graph_passes
from torch._inductor.fx_passes.post_grad import post_grad_passes, view_to_reshape
from torch._inductor.virtualized import V
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv, free_symbols
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from fusecost.compilers.inductor.library.calls import DECOMPOSED, AtenCall, call_of
from fusecost.readers.torch.fx import hint

# Only these lines of Dynamo's graph are run again, by the name of their function or method.
_FUNCTIONS = frozenset(
    {
        *("interpolate", "grid_sample", "pad", "softmax", "log_softmax", "layer_norm", "max_pool2d", "max_pool3d"),
        *("_max_pool2d", "_max_pool3d", "logit", "special_logit", "silu", "mish", "softplus", "elu"),
    }
)
_USERS_PASSES = (
    "joint_custom_pre_pass",
    "joint_custom_post_pass",
    "post_grad_custom_pre_pass",
    "post_grad_custom_post_pass",
)
_FAKE = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True, static_shapes=True)


class _Operand(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "_Operand":
        shape, strides = (
            tuple(each if isinstance(each, int) else hint(each) for each in sizes)
            for sizes in (tensor.shape, tensor.stride())
        )
        return cls(shape, strides, tensor.dtype)

    def example(self) -> torch.Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device="cpu")


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: list[tuple[str, tuple[_Operand, ...]]] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.overloadpacket.__name__ in DECOMPOSED and (found := call_of(func, args, kwargs or {})):
            self.calls.append((found[0].text, tuple(map(_Operand.of, found[1]))))
        return func(*args, **(kwargs or {}))


def composites(nodes: Sequence[fx.Node], program: fx.Graph) -> Iterator[tuple[fx.Node, AtenCall, list[fx.Node]]]:
    """Those of the nodes that are the result of a call, with it and its operands. `program` is Dynamo's graph."""
    by_line: dict[str, list[fx.Node]] = {}
    for node in nodes:
        for source in node.meta.get("from_node", ()):
            by_line.setdefault(source.name, []).append(node)
    for line in program.nodes:
        if line.name in by_line and _is_known(line):
            for call, pattern in _guesses(line):
                for node in by_line[line.name]:
                    if operands := matched(call, pattern, node):
                        yield node, call, operands


def matched(call: AtenCall, pattern: fx.Graph, result: fx.Node) -> list[fx.Node] | None:
    """The operands, if the result comes from them just as in the pattern, and nothing between has another use."""
    bound: dict[fx.Node, fx.Node] = {}
    pending: list[tuple[Any, Any]] = [(pattern.output_node().all_input_nodes[0], result)]
    for theirs, ours in pending:  # grows as it goes
        if not isinstance(theirs, fx.Node):
            if type(theirs) is not type(ours) or theirs != ours:
                return None
        elif theirs in bound:
            if bound[theirs] is not ours:
                return None
        elif isinstance(ours, fx.Node) and _is_alike(theirs, ours):
            bound[theirs] = ours
            if theirs.op != "placeholder":
                pending += zip(*(pytree.tree_leaves((each.args, each.kwargs)) for each in (theirs, ours)))
        else:
            return None
    operands = [bound.get(each) for each in pattern.find_nodes(op="placeholder")]
    inner = {ours for theirs, ours in bound.items() if theirs.op != "placeholder"}
    if (
        None in operands
        or not inner.isdisjoint(operands)
        or not all(inner.issuperset(n.users) for n in inner - {result})
    ):
        return None
    found = list(filter(None, operands))
    takes_sizes = "SymInt" in str(call.op._schema)  # those of the call are the ones first seen
    return None if takes_sizes and any(free_symbols(each.meta["val"].shape) for each in found) else found


def _is_alike(theirs: fx.Node, ours: fx.Node) -> bool:
    if theirs.op == "placeholder":
        wanted, value = theirs.meta["val"], ours.meta.get("val")
        if not isinstance(value, torch.Tensor) or not value.is_cpu:
            return False
        return bool(value.dtype == wanted.dtype and _Operand.of(value).shape == wanted.shape)
    nestings = [pytree.tree_structure((each.args, each.kwargs)) for each in (theirs, ours)]
    return theirs.op == ours.op == "call_function" and theirs.target is ours.target and nestings[0] == nestings[1]


def _is_known(line: fx.Node) -> bool:
    if line.op == "call_method":
        return line.target in _FUNCTIONS
    is_torchs = (getattr(line.target, "__module__", None) or "").partition(".")[0] == "torch"
    return is_torchs and getattr(line.target, "__name__", "") in _FUNCTIONS


def _guesses(line: fx.Node) -> list[tuple[AtenCall, fx.Graph]]:
    """At fixed sizes and away from the compile that is under way, so that it gets no guard from this."""
    values = [source.meta.get("example_value") for source in line.all_input_nodes]
    if all(isinstance(value, torch.Tensor) for value in values):
        with suppress(Exception), _disable_current_modes(), tracing(None), torch.no_grad():  # then the loops stay
            return [(AtenCall.from_text(text), _decomposed(text, operands)) for text, operands in _calls_of(line)]
    return []


def _calls_of(line: Any) -> list[tuple[str, tuple[_Operand, ...]]]:
    function = getattr(torch.Tensor, line.target) if line.op == "call_method" else line.target
    with _FAKE, no_python_dispatcher():  # that would decompose some ops before they are seen
        given = line.args, line.kwargs
        args, kwargs = fx.map_arg(given, lambda source: _Operand.of(source.meta["example_value"]).example())
        with _Recorder() as recorder:
            function(*args, **kwargs)
    return list(recorder.calls)


@lru_cache(maxsize=256)
def _decomposed(text: str, operands: tuple[_Operand, ...]) -> fx.Graph:
    """As Inductor's passes leave the call."""
    call = AtenCall.from_text(text)

    def run(*tensors: torch.Tensor) -> tuple[torch.Tensor]:
        return (call.made_by(call.op, tensors),)

    with _FAKE, enable_python_dispatcher():
        module: fx.GraphModule = make_fx(run, select_decomp_table())(*[operand.example() for operand in operands])
        module.graph.eliminate_dead_code()
    with V.set_fake_mode(_FAKE), config.patch(dict.fromkeys(_USERS_PASSES)):
        joint_graph_passes(module)
        view_to_reshape(module)
        post_grad_passes(module, is_inference=True)
    return module.graph
