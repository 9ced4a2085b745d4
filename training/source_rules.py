"""Chooses a model's rules from all that it is trained on. Feature rows have no graphs, so they carry theirs along."""

from collections.abc import Container, Sequence

from fusecost.model.targets.registry import FOR_UNKNOWN
from fusecost.model.targets.target import LEARNED, Target
from fusecost.support.errors import show
from fusecost.training.dataset import Dataset, Refused, Timing, family
from fusecost.training.learned_rules import learn_rules
from fusecost.training.prohibitions import Table, has_prohibitions, with_prohibitions
from fusecost.training.samples import Samples
from fusecost.training.sources import TimingSource


def with_rules_of(
    target: Target, sources: Sequence[TimingSource], held_out: Container[str] = (), base: Target | None = None
) -> tuple[Target, list[str]]:
    """The target with learned rules, if it takes those and there are any; and warnings."""
    if target.rules not in (FOR_UNKNOWN, LEARNED):
        return target, []
    with_graphs = [source for source in sources if not isinstance(source, Samples)]
    timings = [timing for source in with_graphs for timing in source.timings() if timing.family not in held_out]
    refusals = [each for source in with_graphs if isinstance(source, Dataset) for each in source.refusals()]
    refusals = [refused for refused in refusals if family(refused.graph) not in held_out]
    carried = [source.target.learned_rules for source in sources if source.target.rules == LEARNED]
    ruled, warnings = with_rules_from(target, timings, refusals, list(filter(None, carried)), base)
    for rows in (source.target for source in sources if isinstance(source, Samples)):
        if rows.rules != LEARNED:
            held = "rules that come from elsewhere" if ruled.rules == LEARNED else f"the rules {FOR_UNKNOWN!r}"
            warnings.append(
                f"the rows of {show(rows.name)} carry no learned rules, so the model has {held}, "
                "which may allow what their compiler refused; train on the data set, or featurize it again"
            )
        elif rows.learned_rules != ruled.learned_rules:
            warnings.append(
                f"the model has not kept the rules of the rows of {show(rows.name)}, and may refuse what was built "
                "there; train on the data sets, or featurize them together"
            )
    return ruled, warnings


def with_rules_from(
    target: Target,
    timings: Sequence[Timing],
    refusals: Sequence[Refused],
    carried: Sequence[Table],
    base: Target | None,
) -> tuple[Target, list[str]]:
    """Rules that exist stay, a base model's first, unless there are refusals that they have not seen."""
    inherited = [base.learned_rules] if base and base.learned_rules else []
    rules, warnings = None, list[str]()
    if refusals or not (base or carried):
        rules, warnings = learn_rules(timings, refusals, [*carried, *inherited])
    elif inherited and not any(map(has_prohibitions, carried)):
        rules = inherited[0]
    if rules is None and (existing := [*carried, *inherited]):
        rules = with_prohibitions(existing[0], [other for other in existing if other != existing[0]])
    return target.stating(rules=LEARNED, learned_rules=rules) if rules else target, warnings
