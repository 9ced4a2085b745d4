"""The few fields of XLA's hlo.proto that the pass reads or changes. All others are kept as they come, byte for byte."""

from collections.abc import Iterable
from typing import Any

from google.protobuf import descriptor_pb2, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {"int64": _Field.TYPE_INT64, "string": _Field.TYPE_STRING, "bytes": _Field.TYPE_BYTES}
# By message and field: its number and its type, which is in a list if the field is repeated.
_MESSAGES: dict[str, dict[str, tuple[int, Any]]] = {
    "Layout": {"minor_to_major": (1, ["int64"]), "element_size_in_bits": (7, "int64")},
    "Shape": {
        "element_type": (2, "int64"),
        "dimensions": (3, ["int64"]),
        "tuple_shapes": (4, ["Shape"]),
        "layout": (5, "Layout"),
    },
    "ProgramShape": {"parameters": (1, ["bytes"]), "result": (2, "bytes")},
    "DotAxes": {"lhs_contracting_dimensions": (1, ["int64"]), "lhs_batch_dimensions": (3, ["int64"])},
    "Attribute": {"key": (1, "string"), "value": (2, "string")},
    "Attributes": {"map": (1, ["Attribute"])},
    "Instruction": {
        "name": (1, "string"),
        "opcode": (2, "string"),
        "shape": (3, "Shape"),
        "metadata": (7, "bytes"),
        "parameter_number": (9, "int64"),
        "fusion_kind": (11, "string"),
        "dot_dimension_numbers": (30, "DotAxes"),
        "id": (35, "int64"),
        "operand_ids": (36, ["int64"]),
        "control_predecessor_ids": (37, ["int64"]),
        "called_computation_ids": (38, ["int64"]),
        "backend_config": (43, "bytes"),
        "frontend_attributes": (68, "Attributes"),
        "output_operand_aliasing": (74, ["bytes"]),
    },
    "Computation": {
        "name": (1, "string"),
        "instructions": (2, ["Instruction"]),
        "program_shape": (4, "ProgramShape"),
        "id": (5, "int64"),
        "root_id": (6, "int64"),
    },
    "Entries": {"entries": (1, ["bytes"])},
    "Named": {"name": (1, "string")},  # a module, of which nothing else is parsed
    "Module": {
        "name": (1, "string"),
        "computations": (3, ["Computation"]),
        "host_program_shape": (4, "ProgramShape"),
        "entry_computation_id": (6, "int64"),
        "input_output_alias": (8, "Entries"),
        "spmd_output_sharding": (12, "bytes"),
        "spmd_parameters_shardings": (14, ["bytes"]),
        "buffer_donor": (18, "Entries"),
    },
}
LOCAL_BITS = 32  # of an instruction's id; the rest is its computation's
FLOAT32, FLOAT64 = 11, 12  # among the types of xla_data.proto
_PACKAGE = "fusecost.hlo"
CONTROL = frozenset({"while", "conditional", "call"})  # the opcodes whose computations run kernels
NO_WORK = frozenset({"parameter", "constant", "broadcast", "bitcast", "reshape", "slice", "transpose"})  # in a fusion


def _description() -> descriptor_pb2.FileDescriptorProto:
    file = descriptor_pb2.FileDescriptorProto(name="fusecost/hlo.proto", package=_PACKAGE)
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, (number, kind) in fields.items():
            field = message.field.add(name=field_name, number=number, label=_Field.LABEL_OPTIONAL)
            if isinstance(kind, list):
                [kind], field.label = kind, _Field.LABEL_REPEATED
            if kind in _SCALARS:
                field.type = _SCALARS[kind]
            else:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{_PACKAGE}.{kind}"
    return file


_CLASSES: dict[str, Any] = message_factory.GetMessages([_description()])
Module, Computation, Instruction = (_CLASSES[f"{_PACKAGE}.{name}"] for name in ("Module", "Computation", "Instruction"))
Named = _CLASSES[f"{_PACKAGE}.Named"]
Message = Any  # of one of those classes


def set_computations(module: Message, computations: Iterable[Message]) -> None:
    """They may be the module's own, so they are copied before those are removed."""
    kept = [each.SerializeToString() for each in computations]
    del module.computations[:]
    module.computations.extend(map(Computation.FromString, kept))
