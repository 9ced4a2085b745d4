"""Facts about a whole group, such as `mul feeds add` or `nodes >= 3`, in which a rule says what context an op needs.

A fact is a form with a name in each gap. It is counted: `holds relu >= 2` is true of a group with two Relus.
"""

import re
from collections import Counter
from collections.abc import Iterator
from enum import Enum
from functools import cached_property
from math import gcd
from typing import NamedTuple

from fusecost.graph.dtypes import ITEM_BYTES
from fusecost.search.legality.makeup import MEASURES, Makeup, Sort, is_named
from fusecost.support.errors import InputError, show
from fusecost.support.json_text import json_digest, json_text, parse_json

GAP = "{}"
STRUCTURE, CANDIDATE = "structure is", "candidate is"  # each is followed by a digest
READS_CONSTANT, READS_INPUT = "{} reads a constant", "{} reads an input"
_AXES = (0, 1, -2, -1)
_MOST_ALIGNED = 64
_LONGEST_VALUE = 80  # of an attribute, as JSON

Occurrence = tuple[str, tuple[Sort, ...]]  # a form, and what is in its gaps


class Topic(Enum):
    """The facts of one are worked out together."""

    NODES = "nodes"
    LINKS = "links"
    CHAINS = "chains"
    MEASURES = "measures"
    DETAILS = "details"
    SIZES = "sizes"
    DIGESTS = "digests"


_ROLES = "is first|is last|is stored|escapes|joins|forks|broadcasts|reads (?:an input|a constant|a scalar|a view)"
_FORMS = {
    Topic.NODES: ("holds {}", f"{{}} (?:{_ROLES})"),
    Topic.LINKS: ("{} feeds {}", "{} leads to {}"),
    Topic.CHAINS: ("{} feeds {} feeds {}", r"{} feeds input \d+ of {}"),
    Topic.MEASURES: MEASURES,
    Topic.DETAILS: (r"{} has \S+ = .+", rf"{{}} (?:reads|gives) (?:rank \d+|{'|'.join(ITEM_BYTES)})"),
    Topic.SIZES: (f"(?:size|alignment) of axis (?:{'|'.join(map(str, _AXES))})",),
    Topic.DIGESTS: (f"(?:{STRUCTURE}|{CANDIDATE}) [0-9a-f]{{16}}",),
}
_PATTERNS = [(topic, re.compile(form.replace(GAP, r"(\S+)"))) for topic, forms in _FORMS.items() for form in forms]


class Fact(NamedTuple):
    topic: Topic
    form: str
    names: tuple[str, ...] = ()  # kinds or ops
    least: int = 1

    def __str__(self) -> str:
        words = self.form.split(GAP, len(self.names))
        text = "".join([before + name for before, name in zip(words, (*self.names, ""))])
        is_amount = self.least != 1 or self.topic in (Topic.MEASURES, Topic.SIZES)
        return f"{text} >= {self.least}" if is_amount else text


def parse_fact(text: str) -> Fact:
    counted = re.fullmatch(r"(.*?)\s*>=\s*(\d{1,18})", text.strip())
    statement, least = (counted[1], int(counted[2])) if counted else (text.strip(), 1)
    for topic, pattern in _PATTERNS:
        if match := pattern.fullmatch(statement):
            form = statement
            for gap in range(pattern.groups, 0, -1):
                form = form[: match.start(gap)] + GAP + form[match.end(gap) :]
            return Fact(topic, _with_usual_json(form), match.groups(), least)
    raise InputError(f"{show(text)} is not a fact such as 'holds Conv', 'Mul feeds Add' or 'nodes >= 3'")


def _with_usual_json(form: str) -> str:
    subject, equals, value = form.partition(" = ")
    try:
        return subject + equals + json_text(parse_json(value, allow_repeats=True), sort_keys=True) if equals else form
    except (InputError, RecursionError):
        raise InputError(f"an attribute's value must be JSON, not {show(value)}") from None


class Facts:
    """Those of one group."""

    def __init__(self, makeup: Makeup) -> None:
        self.makeup = makeup
        self._found: dict[Topic, Counter[Occurrence]] = {}

    def __contains__(self, fact: Fact) -> bool:
        occurrences = self.about(fact.topic)
        if not fact.names:
            return occurrences[fact.form, ()] >= fact.least
        counts = [count for (form, sorts), count in occurrences.items() if form == fact.form and _fit(sorts, fact)]
        return sum(counts) >= fact.least

    def about(self, topic: Topic) -> Counter[Occurrence]:
        if topic not in self._found:
            self._found[topic] = _FINDERS[topic](self)
        return self._found[topic]

    @cached_property
    def structure(self) -> str:
        """Equal for groups with the same ops, edges, constants and results, whatever their sizes and attributes."""
        return _digest(self.makeup, is_exact=False)

    @cached_property
    def candidate(self) -> str:
        """Equal only if those are the same too."""
        return _digest(self.makeup, is_exact=True)


def _fit(sorts: tuple[Sort, ...], fact: Fact) -> bool:
    return all(map(is_named, sorts, fact.names))


def _of_nodes(facts: Facts) -> Counter[Occurrence]:
    makeup = facts.makeup
    return Counter([(form, (sort,)) for at, sort in enumerate(makeup.members) for form in _roles(makeup, at)])


def _roles(makeup: Makeup, at: int) -> Iterator[str]:
    node, tensors, readers = makeup.nodes[at], makeup.graph.tensors, makeup.readers[at]
    is_stored = not makeup.stored.isdisjoint(node.outputs)
    size = max([tensors[name].numel for name in node.outputs if name], default=0)
    roles = {
        "is first": not makeup.sources[at],
        "is last": not readers,
        "is stored": is_stored,
        "escapes": is_stored and readers,
        "joins": len(makeup.sources[at]) > 1,
        "forks": len(readers) > 1,
        "broadcasts": any([tensors[name].numel < size for name in node.inputs if name]),
    }
    yield "holds {}"
    yield from (f"{GAP} {role}" for role, applies in roles.items() if applies)
    for name, source in zip(node.inputs, makeup.operands[at]):
        if name and source is None:
            yield READS_CONSTANT if tensors[name].constant else READS_INPUT
        if name and tensors[name].numel == 1:
            yield "{} reads a scalar"
        if name in makeup.viewed:
            yield "{} reads a view"


def _of_links(facts: Facts) -> Counter[Occurrence]:
    """A set of nodes is an integer, with a bit for each."""
    members, found = facts.makeup.members, Counter[Occurrence]()
    earlier: dict[Sort, int] = {}
    for at, (sort, leading) in enumerate(zip(members, facts.makeup.above)):
        found.update([("{} feeds {}", (members[source], sort)) for source in facts.makeup.sources[at]])
        for other, places in earlier.items():
            if count := (places & leading).bit_count():
                found["{} leads to {}", (other, sort)] += count
        earlier[sort] = earlier.get(sort, 0) | 1 << at
    return found


def _of_chains(facts: Facts) -> Counter[Occurrence]:
    members, sources, found = facts.makeup.members, facts.makeup.sources, Counter[Occurrence]()
    for at, sort in enumerate(members):
        for position, source in enumerate(facts.makeup.operands[at]):
            if source is not None:
                found[f"{GAP} feeds input {position} of {GAP}", (members[source], sort)] += 1
        for middle in sources[at]:
            found.update(
                [("{} feeds {} feeds {}", (members[first], members[middle], sort)) for first in sources[middle]]
            )
    return found


def _of_measures(facts: Facts) -> Counter[Occurrence]:
    return Counter({(measure, ()): amount for measure, amount in facts.makeup.measures.items()})


def _of_details(facts: Facts) -> Counter[Occurrence]:
    makeup, found = facts.makeup, Counter[Occurrence]()
    for node, sort in zip(makeup.nodes, makeup.members):
        keys = [key for key in node.attrs if re.fullmatch(r"[\w.-]+", key)]
        values = {key: json_text(node.attrs[key], sort_keys=True) for key in keys}
        details = {f"has {key} = {value}" for key, value in values.items() if len(value) <= _LONGEST_VALUE}
        for verb, names in (("reads", node.inputs), ("gives", node.outputs)):
            for tensor in map(makeup.graph.tensors.__getitem__, filter(None, names)):
                details.update((f"{verb} {tensor.dtype}", f"{verb} rank {len(tensor.shape)}"))
        found.update([(f"{GAP} {detail}", (sort,)) for detail in details])
    return found


def _of_sizes(facts: Facts) -> Counter[Occurrence]:
    """Of its nodes' results: the largest size, and the largest power of two that divides them all."""
    makeup, found = facts.makeup, Counter[Occurrence]()
    shapes = [makeup.graph.tensors[name].shape for node in makeup.nodes for name in node.outputs if name]
    for axis in _AXES:
        if sizes := [shape[axis] for shape in shapes if -len(shape) <= axis < len(shape)]:
            found[f"size of axis {axis}", ()] = max(sizes)
            found[f"alignment of axis {axis}", ()] = gcd(_MOST_ALIGNED, *sizes)
    return found


def _of_digests(facts: Facts) -> Counter[Occurrence]:
    return Counter([(f"{STRUCTURE} {facts.structure}", ()), (f"{CANDIDATE} {facts.candidate}", ())])


_FINDERS = {
    Topic.NODES: _of_nodes,
    Topic.LINKS: _of_links,
    Topic.CHAINS: _of_chains,
    Topic.MEASURES: _of_measures,
    Topic.DETAILS: _of_details,
    Topic.SIZES: _of_sizes,
    Topic.DIGESTS: _of_digests,
}


def _digest(makeup: Makeup, is_exact: bool) -> str:
    """It depends on no name, nor on the nodes' order. Rule files hold these digests, so the recipe must not change."""
    tensors, digests = makeup.graph.tensors, list[str]()
    uses = Counter([name for node in makeup.nodes for name in node.inputs])

    def described(name: str) -> list[object]:
        tensor = tensors[name]
        sizes = [tensor.shape, tensor.dtype, tensor.strides, tensor.format, tensor.value] if is_exact else []
        return [tensor.constant, uses[name], name in makeup.stored, *sizes]

    for node, operands in zip(makeup.nodes, makeup.operands):
        sources = [None if source is None else digests[source] for source in operands]
        ends = [[name and described(name) for name in names] for names in (node.inputs, node.outputs)]
        digests.append(_hash([node.op, sources, ends, dict(node.attrs) if is_exact else None]))
    return _hash(sorted(digests))


def _hash(content: object) -> str:
    return json_digest(content, sort_keys=True)[:16]
