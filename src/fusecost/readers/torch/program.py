"""Builds an ExportedProgram from its JSON alone, so that nothing in the file can run.

PyTorch's own loader trusts a file in these ways, besides its pickles. Each is closed here before PyTorch sees it:

    evaluates sizes as Python                    we parse them
    writes names into code that it generates     they must be identifiers
    calls any function that a node names         it must be an op; see also `only_computes`
    runs guards, imports the types of inputs     they are dropped, with the rest that a graph does not need
"""

import re
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

import torch
from torch._export.serde import schema, serialize
from torch._export.serde.union import _Union
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx.experimental.symbolic_shapes import cast_symbool_to_symint_guardless
from torch.utils import _pytree as pytree

from fusecost.readers.torch.effects import only_computes
from fusecost.readers.torch.size_expressions import parse_size
from fusecost.support.errors import GraphError, show

_OP = re.compile(r"(?:torch|_operator|math)(?:\.\w+)+")
_ON_SIZES = (*serialize._SYM_OPS, torch.sym_sum, cast_symbool_to_symint_guardless)
_VMAP_AND_JVP = "torch._functorch.predispatch"
_PATHS = ("parameter_name", "buffer_name", "tensor_constant_name", "custom_obj_name")
_UNFIT_IN_A_PATH = re.compile(r"""["'\\]|(?:^|\.)__\w+__(?:\.|$)""")  # PyTorch quotes a path, but escapes nothing
_PLAIN_TEXT = ("as_string", "as_strings", "class_fqn")  # which is only ever written out by repr


class LoadedProgram(NamedTuple):
    exported: ExportedProgram
    untraceable: list[str]  # the ops that must not be called, even on fake tensors
    absent_devices: set[str]  # whose tensors were moved to the CPU


def load_program(document: Any) -> LoadedProgram:
    saved = serialize._dict_to_dataclass(schema.ExportedProgram, document)
    module, vetter = saved.graph_module, _Vetter()
    vetter.vet(module.graph)
    vetter.vet(module.signature)
    needed = schema.ExportedProgram(
        schema.GraphModule(module.graph, module.signature, [_flat_call(module.signature)]),
        saved.opset_version,
        saved.range_constraints,
        saved.schema_version,
        saved.verifiers,
    )
    return LoadedProgram(_with_fake_weights(needed), vetter.untraceable, vetter.absent_devices)


class _Vetter:
    """Text must be an identifier unless a rule here says otherwise, so the fields of a later PyTorch are safe too."""

    def __init__(self) -> None:
        self.untraceable: list[str] = []
        self.absent_devices: set[str] = set()

    def vet(self, part: Any) -> None:
        if isinstance(part, str):
            if part and not part.isidentifier():
                raise GraphError(f"the name {show(part)} is not an identifier")
        elif isinstance(part, list | dict):
            for item in part if isinstance(part, list) else (*part, *part.values()):
                self.vet(item)
        elif isinstance(part, schema.Device):
            self._vet_device(part)
        elif is_dataclass(part):
            for name in [str(part.type)] if isinstance(part, _Union) else [field.name for field in fields(part)]:
                self._vet_field(part, name, getattr(part, name))

    def _vet_field(self, holder: Any, name: str, value: Any) -> None:
        if name == "metadata":
            holder.metadata = {}
        elif name == "expr_str":
            holder.expr_str = parse_size(value)
        elif name in ("target", "as_operator"):
            self._vet_op(value)
        elif name in _PATHS:
            if not value.isprintable() or _UNFIT_IN_A_PATH.search(value):
                raise GraphError(f"{show(value)} cannot be the name of a weight")
        elif name not in _PLAIN_TEXT:
            self.vet(value)

    def _vet_device(self, device: schema.Device) -> None:
        """Autograd ends the process over a tensor on a device that is not here, even over a fake one."""
        kind, accelerator = torch.device(device.type).type, torch.accelerator.current_accelerator(check_available=True)
        if accelerator and kind == accelerator.type:
            device.index = 0
        elif kind not in ("cpu", "meta"):
            self.absent_devices.add(kind)
            device.type, device.index = "cpu", None

    def _vet_op(self, name: str) -> None:
        op = serialize.GraphModuleDeserializer().deserialize_operator(name) if _OP.fullmatch(name) else name
        if isinstance(op, str):
            raise GraphError(
                f"it calls {show(name)}, which is not an op of torch {torch.__version__}. "
                "For a custom op, import its library and then call fusecost.load_graph"
            )
        if not (only_computes(op) or op in _ON_SIZES or getattr(op, "__module__", None) == _VMAP_AND_JVP):
            self.untraceable.append(name)  # PyTorch's verifier then refuses it, unless an export may hold it


def _flat_call(signature: Any) -> Any:
    """In place of the nesting of inputs and outputs, which names the user's own classes."""
    inputs = [spec.value for spec in signature.input_specs if spec.type in ("user_input", "constant_input")]
    outputs = [spec for spec in signature.output_specs if spec.type == "user_output"]
    nesting = ((0,) * len(inputs), dict[str, int]()), (0,) * len(outputs)
    in_spec, out_spec = (pytree.treespec_dumps(pytree.tree_structure(each)) for each in nesting)
    return schema.ModuleCallEntry("", schema.ModuleCallSignature([], [], in_spec, out_spec, list(map(_name, inputs))))


def _name(spec: Any) -> str:
    if isinstance(spec, schema.InputToConstantInputSpec):
        return spec.name
    return str(spec.arg.value.as_name if spec.arg.type == "as_sym_int" else spec.arg.value.name)


def _with_fake_weights(saved: Any) -> ExportedProgram:
    """The graph states each weight's shape and dtype. But PyTorch wants stand-ins before it gives us that graph."""
    state: dict[str, Any] = {}
    constants: dict[str, Any] = {}
    for spec in saved.graph_module.signature.input_specs:
        is_state = spec.type == "parameter" or (spec.type == "buffer" and spec.value.persistent)
        for field in vars(spec.value).keys() & _PATHS:
            (state if is_state else constants)[getattr(spec.value, field)] = torch.nn.Parameter()
    program: ExportedProgram = serialize.ExportedProgramDeserializer().deserialize(saved, state, constants)
    for spec, node in zip(program.graph_signature.input_specs, program.graph.find_nodes(op="placeholder")):
        value = node.meta["val"]
        if spec.kind is InputKind.PARAMETER:
            program.state_dict[spec.target] = torch.nn.Parameter(value, value.requires_grad)
        elif spec.target:
            (program.state_dict if spec.persistent else program.constants)[spec.target] = value
    return program
