"""Takes the trans ops that a plan cancelled out of the file's nodes too."""

from collections.abc import Collection
from dataclasses import replace

import onnx

from fusecost.graph.types import Graph
from fusecost.readers.onnx.functions import rename_tensors
from fusecost.readers.onnx.writing.flattening import FlatModel, FlatStep, step_of

_CANCEL_AT_ANY_SIZE = ("Cast", "Transpose")


def without_cancelled(flat: FlatModel, removed: Collection[str], before: Graph, after: Graph) -> FlatModel:
    """One cancellation may rest on another, so they all stay if any is unsafe."""
    names = _new_names(before, after)
    if not _hold_at_every_size(flat, removed, names):
        warning = "it keeps the trans ops that the plan removed, since they may not cancel at other sizes"
        return replace(flat, warnings=[*flat.warnings, warning])
    # The others are dropped later, unless something still asks for their shapes.
    replaced = {*names, *names.values()}
    kept = [step for step in flat.steps if step.name not in removed or replaced.isdisjoint(step.writes)]
    return replace(flat, steps=[_renamed(step, names) for step in kept])


def _new_names(before: Graph, after: Graph) -> dict[str, str]:
    old_nodes = {node.name: node for node in before.nodes}
    names: dict[str, str] = {}
    for node in after.nodes:
        old = old_nodes[node.name]
        pairs = zip(old.inputs + old.outputs, node.inputs + node.outputs)
        names.update(pair for pair in pairs if pair[0] != pair[1])
    return names


def _hold_at_every_size(flat: FlatModel, removed: Collection[str], names: dict[str, str]) -> bool:
    visible = {tensor for step in flat.steps for tensor in step.reads + step.writes}  # not inside a whole If
    steps = [step for step in flat.steps if step.name in removed]
    if len(steps) < len(removed) or not visible.issuperset((*names, *names.values())):
        return False
    return all(step.proto.op_type in _CANCEL_AT_ANY_SIZE or flat.varying.isdisjoint(step.writes) for step in steps)


def _renamed(step: FlatStep, names: dict[str, str]) -> FlatStep:
    if names.keys().isdisjoint(step.reads + step.writes):
        return step
    holder = onnx.GraphProto(node=[step.proto])
    rename_tensors(holder, names)
    return step_of(step.name, holder.node[0], step.inner)
