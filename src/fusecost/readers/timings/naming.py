"""Which nodes of a graph each kernel holds, as a compiled GE graph, a `fusion_op` table or a plan tells it."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fusecost.graph.cycles import schedule_partition
from fusecost.graph.dataflow import Group, Nodes, dataflow_of
from fusecost.graph.refusal import Refusal
from fusecost.graph.types import Graph
from fusecost.readers.ge.dump import unsliced
from fusecost.readers.ge.mapping import NodeFinder
from fusecost.readers.ge.relations import fusion_groups
from fusecost.readers.ge.source import dump_of
from fusecost.readers.ge.text import is_ge_text
from fusecost.readers.loading import is_json, read_file
from fusecost.readers.timings.kernel_tables import is_fusion_table, model_id, read_kernel_table
from fusecost.readers.timings.launches import Join
from fusecost.readers.timings.tables import Table
from fusecost.support.errors import InputError, show
from fusecost.support.json_text import objects, parse_json, typed_field


@dataclass
class Naming:
    graph: Graph
    finder: NodeFinder
    tasks: Counter[str]  # by op name, the device tasks of one pass
    fused_tasks: Counter[str] = field(default_factory=Counter)  # the same, with fusion on
    # By model id, "" for any, and kernel name. No group: the compiler made it. Several: they share its code.
    groups: dict[str, dict[str, list[Group]]] = field(default_factory=lambda: {"": {}})
    kernels: dict[Group, list[str]] = field(default_factory=dict)  # of a plan's group, all of which must be timed

    def named(self, model: str, kernel: str) -> list[Group] | None:
        return self.groups.get(model, {}).get(kernel, self.groups[""].get(kernel))

    def add_file(self, path: Path) -> None:
        content = path.read_bytes()
        if not is_json(content) and not is_ge_text(content):
            if not is_fusion_table(table := read_kernel_table(path)):
                raise InputError(f"{path} has times; --fused takes a compiled graph, a fusion_op table or a plan")
            return self.add_table(table)
        try:
            document = parse_json(content) if is_json(content) else None
            if isinstance(document, dict) and "groups" in document:
                return self._add_plan(document)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        if (dump := dump_of(read_file(path))) is None:
            raise InputError(
                f"{path} does not say what was fused; give a compiled GE graph, a fusion_op table or a plan"
            )
        self.fused_tasks |= dump.tasks
        for group in fusion_groups(dump):
            for op in group.ops:
                self._add("", op.name, self.finder.of_op(op, group))
        return None

    def with_tables(self, tables: list[Table]) -> "Naming":
        """For one run, whose own tables outrank all else."""
        naming = replace(self, groups={model: dict(groups) for model, groups in self.groups.items()})
        for table in tables:
            naming.add_table(table)
        return naming

    def add_table(self, table: Table) -> None:
        models = table.columns.get("model_id", [""] * len(table.lines))
        for model, name, cell in zip(models, table.columns["fusion_op"], table.columns["original_ops"]):
            originals = [original.strip() for original in re.split("[;,]", cell.strip('"'))]
            self._add(model_id(model), unsliced(name), self.finder.numbers(originals))
        if len(self.groups) == 2:  # with one model, a profile that has no model ids can only mean that one
            self.groups[""] |= next(groups for model, groups in self.groups.items() if model)

    def _add(self, model: str, kernel: str, numbers: Nodes) -> None:
        self.groups.setdefault(model, {})[kernel] = [Group(numbers)] if numbers else []

    def _add_plan(self, document: dict[str, Any]) -> None:
        flow, entries = dataflow_of(self.graph), objects(document, "groups", "the plan")
        parts = []
        for entry in entries:
            names = [
                *typed_field(entry, "nodes", list, "a group"),
                *typed_field(entry, "recomputed", list, "a group", []),
            ]
            if (unknown := flow.first_unknown(map(str, names))) is not None:
                raise InputError(f"the graph has no node {show(unknown)}")
            parts.append(flow.named(map(str, names)))
        groups = schedule_partition(flow, parts)
        if isinstance(groups, Refusal):
            raise InputError(f"the plan cannot have run: {groups.message}")
        for entry, group in zip(entries, groups):
            stated = entry.get("kernel") or entry.get("kernels") or entry.get("name") or []
            kernels = list(dict.fromkeys(map(str, stated if isinstance(stated, list) else [stated])))
            self.kernels[group] = kernels
            for kernel in kernels if group.nodes else ():
                self.groups[""].setdefault(kernel, []).append(group)


def read_naming(how: Join, fusion_tables: list[Table]) -> Naming | None:
    if not how.graphs:
        if how.fused or how.model_id or how.dims:
            raise InputError("--fused, --model-id and --dim need the graph that was profiled; give it with --graph")
        return None
    if len(how.graphs) > 1:
        raise InputError("these profiles take one --graph; `featurize` each graph's, and train on the rows")
    source = read_file(how.graphs[0])
    graph, dump = source.bind(how.dims), dump_of(source)
    naming = Naming(graph, NodeFinder(graph, fusion_groups(dump) if dump else ()), Counter(dump.tasks if dump else ()))
    for table in fusion_tables:
        naming.add_table(table)
    for path in how.fused:
        naming.add_file(path)
    return naming
