"""Words for how a plan differs from an earlier one: in what it was made from, and in its groups."""

from collections.abc import Iterator, Mapping
from typing import Any

from fusecost.search.plan import Plan, PlannedGroup, Sizes
from fusecost.support.json_text import json_text
from fusecost.support.prose import counted, listed

MOST_GROUPS = 5  # that are named on each side


def other_subject(old: Plan, graph_hash: str | None, dims: Sizes) -> str | None:
    """Why it is no plan of that graph at those sizes. None if it is, or is too old to say."""
    is_other = old.graph_hash not in (None, graph_hash)
    # A size that only one side has may name nothing in the graph, so there the hash decides.
    if any(old.dims[name] != dims[name] for name in old.dims.keys() & dims.keys()):
        return f"it is of other sizes: {_sizes_text(old.dims)}, not {_sizes_text(dims)}"
    if not is_other:
        return None
    sizes = f", and its sizes are {_sizes_text(old.dims)}, not {_sizes_text(dims)}" if old.dims != dims else ""
    return f"it is of another graph: its hash is {old.graph_hash}, not {graph_hash}{sizes}"


def other_means(old: Plan, new: Plan) -> Iterator[str]:
    """All else that could have led the search elsewhere."""
    if old.release and (options := other_options(old.options, new.options)):
        yield f"it has other options: {options}"
    if old.baseline != new.baseline:
        yield f"it has another baseline: {old.baseline}, not {new.baseline}"
    if old.model_digest != new.model_digest:
        yield f"it is by another model: {model_text(old)}, not {model_text(new)}"
    if old.release != new.release:
        yield f"it is by another release: {old.release or 'an earlier one'}, not {new.release}"


def other_options(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    def shown(options: Mapping[str, Any], name: str) -> str:
        return json_text(options[name]) if name in options else "the default"

    names = sorted(name for name in {*old, *new} if old.get(name) != new.get(name))
    return "; ".join(f"{name} is {shown(old, name)}, not {shown(new, name)}" for name in names)


def other_groups(old: Plan, new: Plan) -> Iterator[str]:
    """By names, so the graphs may differ. Times and the order of the groups do not count."""
    before, after = (set(map(_group_text, plan.groups)) for plan in (old, new))
    for verb, only in (("has", before - after), ("lacks", after - before)):
        if only:
            yield f"it {verb} {counted(len(only), 'group')}: {listed(sorted(only), MOST_GROUPS)}"


def model_text(plan: Plan) -> str:
    return f"{plan.model_name} ({plan.model_digest[:12]})"


def _group_text(group: PlannedGroup) -> str:
    marks = [f"({mark} {tensor})" for tensor, mark in sorted(group.marks.items())]
    return f"[{' '.join([*sorted(group.nodes + group.recomputed), *marks])}]"


def _sizes_text(dims: Sizes) -> str:
    sizes = {name: size if isinstance(size, int) else f"{size[0]}..{size[1]}" for name, size in dims.items()}
    return " ".join(f"{name}={size}" for name, size in sizes.items()) or "none"
