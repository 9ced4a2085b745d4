"""Times library fusions beside the loops that could replace them, into a data set of pairs.

    time_library_fusions.py FOLDER DATASET THREADS MINUTES

FOLDER is what write_fusions.py wrote. Running it again goes on with the programs that the data set lacks.
"""

import random
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from time import monotonic

import fusecost
from fusecost.features.program import program_of
from fusecost.features.schema import COLUMN_INDEX
from fusecost.graph.changes.kinds import Edit
from fusecost.graph.changes.plan import OwnPlan
from fusecost.graph.dataflow import Group
from fusecost.graph.ops.kinds import Form
from fusecost.graph.types import Graph
from fusecost.measure.recording import Recording
from fusecost.measure.runner import Command, Runner
from fusecost.measure.tuning.trials import Trial, Trials
from fusecost.search.own_plan import own_plan
from fusecost.training.dataset import family

MODEL = fusecost.load_model("xla-cpu")
LOOP, SPLIT = MODEL.target.compiler.change_kinds[:2]
MOST_US = 40_000  # that either side is predicted to take
PER_PROGRAM = 6  # fusions
RANDOM_SPLIT_SHARE = 0.25
# A loop that evaluates its ops more often, by repeating a reduction, is fast only if LLVM happens to hoist that.
# Such timings would teach the trees to count on it.
MOST_EVALUATIONS = 4


def ways(plan: OwnPlan, root: int, rng: random.Random) -> Iterator[list[Edit]]:
    """As one loop; with its inner reductions stored; and with some other values stored."""
    [place] = plan.holders[root]
    inner = [Edit(SPLIT, node) for node in plan.at[place].nodes[:-1]]
    inner = [
        edit for edit in inner if plan.flow.ops[edit.node].form is not Form.FILL and SPLIT.might_matter(plan, edit)
    ]
    reductions = [edit for edit in inner if plan.flow.ops[edit.node].form is Form.REDUCE]
    others = [edit for edit in inner if rng.random() < (0.7 if edit in reductions else RANDOM_SPLIT_SHARE)]
    yield from ([Edit(LOOP, root), *splits] for splits in dict.fromkeys([(), tuple(reductions), tuple(others)]))


def relies_on_hoisting(graph: Graph, kernels: Group) -> bool:
    [row] = MODEL.target.featurize(graph, [kernels])
    return row[COLUMN_INDEX["reduction.repeated"]] > 0 and row[COLUMN_INDEX["evaluations.mean"]] > MOST_EVALUATIONS


def trials_of(plan: OwnPlan, seen: set[int], rng: random.Random) -> Iterator[Trial]:
    roots = [edit.node for place in plan.at for edit in plan.edits_in(place) if edit.kind is LOOP]
    count = 0
    for root in rng.sample(roots, len(roots)):
        [structure] = program_of(plan.graph).structures([plan.at[place] for place in plan.holders[root]])
        if structure in seen or (count := count + 1) > PER_PROGRAM:
            continue
        seen.add(structure)
        for change in filter(None, map(plan.change, ways(plan, root, rng))):
            sides = plan.sides(change)
            is_quick = all(each.time_us < MOST_US for each in MODEL.estimate(plan.graph, sides))
            if is_quick and not relies_on_hoisting(plan.graph, sides[1]):
                edits = [(edit.name, plan.result(edit.node)) for edit in change.edits]
                yield Trial(sides[:1], sides[1:], edits, plan.flow.runs_of((root,)))


def main(folder: Path, dataset: Path, threads: int, minutes: float) -> None:
    end, seen, rng = monotonic() + 60 * minutes, set(), random.Random(threads)
    paths = sorted(folder.glob("*.json"))
    rng.shuffle(paths)
    paths.sort(key=lambda path: path.name.startswith("random"))  # other people's programs first
    dataset.mkdir(parents=True, exist_ok=True)
    with closing(Runner(Command.built_in(MODEL.target.compiler, threads))) as runner:
        target = runner.describe().target
        recording = Recording(dataset, target)
        for path in paths:
            if monotonic() > end:
                break
            graph = MODEL.target.compiler.as_timed_on(fusecost.load_graph(path), target)
            trials = Trials(graph, runner, family(graph), recording.add_pairs)
            chosen = list(trials_of(own_plan(graph, MODEL.target), seen, rng))
            if chosen and trials.program.name not in recording.stored:
                times = trials.time(chosen, seconds=60)
                print(f"{path.stem}: {sum(map(bool, times))} of {len(times)}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]))
