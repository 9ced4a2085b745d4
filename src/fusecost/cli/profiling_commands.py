"""The command that measures a machine."""

import random
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from math import inf
from pathlib import Path

from fusecost.cli.output import note, warn
from fusecost.graph.types import Graph
from fusecost.measure import campaign
from fusecost.measure.choosing.by_model import ByModel, built_in_suite
from fusecost.measure.choosing.chooser import Chooser
from fusecost.measure.runner import AnyRunner, Command, Runner
from fusecost.measure.survey import Extent, survey_programs
from fusecost.measure.tally import MAX_FAILURES, Tally
from fusecost.model.shipped import default_model
from fusecost.model.storage import load_model
from fusecost.model.targets.compiler import Compiler
from fusecost.model.targets.registry import compiler_for_device, find_compiler
from fusecost.model.targets.timing import TimerNeeds
from fusecost.readers.loading import load_graph
from fusecost.support.errors import InputError, show
from fusecost.support.host import cores_at_once
from fusecost.support.plugins import require_extra
from fusecost.support.prose import counted
from fusecost.training.dataset import REFUSALS


def _compiler(args: Namespace) -> Compiler:
    if args.compiler is None:
        if (compiler := compiler_for_device(args.device or "cpu")) is None:
            raise InputError(f"--device must be cpu or cuda, not {show(args.device)}")
    else:
        compiler = find_compiler(args.compiler)
        if args.device not in (None, compiler.device_kind):
            raise InputError(f"the compiler {show(compiler.name)} is not for the device {show(args.device)}")
    if not compiler.can_time:
        raise InputError(f"the compiler {show(compiler.name)} cannot time candidates; `train` also takes profiles")
    if extra := compiler.timer_needs.extra:
        require_extra(extra)
    return compiler


def _graph(path: Path, args: Namespace) -> Graph:
    """A file's name is its family, since exporters give all their graphs one name."""
    return replace(load_graph(path, dict(args.dim)), name=path.name)


def _graphs(args: Namespace) -> list[Graph]:
    return [_graph(path, args) for path in args.graphs]


def profile(args: Namespace) -> int:
    if args.ray:
        require_extra("ray")
    if args.changes:
        return _survey(args)
    command, needs, chooser = _built_in(args) if args.runner is None else _users(args)
    with _runners(args, command, needs) as runners:
        tally = campaign.profile(chooser, runners, args.output, campaign.Limits(args.budget * 60, args.labels or inf))
    _report(tally, args.output)
    return 0


def _survey(args: Namespace) -> int:
    if args.runner is not None:
        raise InputError(
            "drop --changes: a runner is asked about changes to the kernels under a graph's 'fused' anyway"
        )
    compiler = _compiler(args)
    model = load_model(args.model or default_model(compiler.device_kind))
    if model.target.compiler.name != compiler.name:
        raise InputError(f"{model.info.name} is for {model.target.compiler.name} code, and {compiler.name} is timed")
    paths = random.sample(args.graphs, len(args.graphs))  # so that a short run is of all the families
    graphs = (_graph(path, args) for path in paths) if paths else built_in_suite(default_model(compiler.device_kind))
    extent = Extent(args.budget * 60, args.changes, args.labels or inf)
    with _runners(args, Command.built_in(compiler, args.threads, args.timeout), compiler.timer_needs) as runners:
        count, failures = survey_programs(graphs, model, runners, args.output, extent)
    if failures and not count:
        raise InputError(f"no change could be timed: {failures.most_common(1)[0][0]}")
    warn(f"the runner failed on {counted(times, 'kernel')}: {why}" for why, times in failures.most_common(3))
    note(f"added {counted(count, 'change')} to {args.output}")
    return 0


@contextmanager
def _runners(args: Namespace, command: Command, needs: TimerNeeds) -> Iterator[Sequence[AnyRunner]]:
    with ExitStack() as stack:
        if args.ray:
            from fusecost.measure.cluster import remote_runners

            yield stack.enter_context(remote_runners(args.ray, command, args.threads, needs.gpus, args.workers))
        else:
            count = args.workers or min(cores_at_once(), needs.workers)
            yield [stack.enter_context(closing(Runner(command, worker))) for worker in range(count)]


def _built_in(args: Namespace) -> tuple[Command, TimerNeeds, Chooser]:
    compiler = _compiler(args)
    shipped = default_model(compiler.device_kind)
    chooser = ByModel(_graphs(args) or built_in_suite(shipped), compiler, load_model(args.model or shipped))
    return Command.built_in(compiler, args.threads, args.timeout), compiler.timer_needs, chooser


def _users(args: Namespace) -> tuple[Command, TimerNeeds, Chooser]:
    from fusecost.measure.choosing.by_committee import ByCommittee  # it imports LightGBM

    if stated := [f"--{name}" for name in ("compiler", "device", "model") if getattr(args, name)]:
        raise InputError(f"a runner is its own compiler and device; drop {' and '.join(stated)}")
    if not args.graphs:
        raise InputError("--runner needs graphs to take candidates from: some that your compiler is given")
    return Command.users(args.runner, args.timeout), TimerNeeds(), ByCommittee(_graphs(args))


def _report(tally: Tally, folder: Path) -> None:
    failures = tally.causes()
    if failures and not tally.timed + tally.refused:
        raise InputError(f"the runner answered nothing: {failures[0][0]}")
    warn(f"the runner failed on {counted(count, 'candidate')}: {why}" for why, count in failures)
    if tally.timed + tally.refused:
        note(f"added {counted(tally.timed, 'timing')} and {counted(tally.refused, 'refusal')} to {folder}")
    elif tally.asked:
        raise InputError("the runner gave no answer within the budget; it must print a line for each, and flush it")
    else:
        note("these graphs have no candidate that is yet to be asked about")
    if tally.is_broken:
        raise InputError(f"the runner failed {MAX_FAILURES} times in a row; mend it, and run this again to go on")
    if tally.refused and not tally.timed:
        warn([f"the runner refused every candidate; {folder / REFUSALS} says why"])
