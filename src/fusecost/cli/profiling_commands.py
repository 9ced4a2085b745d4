"""The command that measures a machine."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from importlib.util import find_spec

from fusecost.cli.output import note, warn
from fusecost.graph.types import Graph
from fusecost.model.shipped import default_model
from fusecost.model.storage import load_model
from fusecost.model.targets.compiler import Compiler
from fusecost.model.targets.registry import compiler_for_device, find_compiler
from fusecost.readers.loading import load_graph
from fusecost.support.errors import InputError, show
from fusecost.support.host import cores_at_once
from fusecost.support.prose import counted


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
    return compiler


def _require(extra: str | None) -> None:
    if extra and not find_spec(extra):
        raise InputError(f"this needs {extra}; install fusecost with its `{extra}` extra")


def _graphs(args: Namespace) -> list[Graph]:
    """A file's name is its family, since exporters give all their graphs one name."""
    return [replace(load_graph(path, dict(args.dim)), name=path.name) for path in args.graphs]


def profile(args: Namespace) -> int:
    _require("ray" if args.ray else None)
    if args.runner is not None:
        return _profile_by_runner(args)
    if args.timeout or args.labels:
        raise InputError("--timeout and --labels go with --runner")
    compiler = _compiler(args)
    _require(compiler.timer_needs.extra)
    from fusecost.measure import campaign
    from fusecost.measure.bench import Bench

    shipped = default_model(compiler.device_kind)
    model = load_model(args.model or shipped)
    graphs = _graphs(args)
    with ExitStack() as stack:
        benches: Sequence[campaign.AnyBench]
        if args.ray:
            from fusecost.measure.cluster import remote_benches

            benches = stack.enter_context(remote_benches(args.ray, compiler, args.threads, args.workers))
        else:
            count = args.workers or min(cores_at_once(), compiler.timer_needs.workers)
            benches = [stack.enter_context(closing(Bench(compiler.name, args.threads))) for _ in range(count)]
        suite = iter(graphs) if graphs else campaign.built_in_suite(shipped)
        labels, failures = campaign.profile(suite, compiler, model, benches, args.output, args.budget * 60)
    warn(f"{count} candidates failed: {why}" for why, count in failures.most_common(5))
    if failures and not labels:
        raise InputError("no candidate could be timed")
    note(f"added {labels} timings to {args.output}" if labels else "these graphs have no merge that is yet to be timed")
    return 0


def _profile_by_runner(args: Namespace) -> int:
    from fusecost.measure.runner import Runner, split_command
    from fusecost.measure.runners import inquiry
    from fusecost.training.dataset import REFUSALS

    if stated := [f"--{name}" for name in ("compiler", "device", "model") if getattr(args, name)]:
        raise InputError(f"a runner is its own compiler and device; drop {' and '.join(stated)}")
    if not args.graphs:
        raise InputError("--runner needs graphs to take candidates from: some that your compiler is given")
    split_command(args.runner)
    graphs = _graphs(args)
    with ExitStack() as stack:
        runners: Sequence[inquiry.AnyRunner]
        if args.ray:
            from fusecost.measure.cluster import remote_runners

            runners = stack.enter_context(
                remote_runners(args.ray, args.runner, args.timeout, args.threads, args.workers)
            )
        else:
            started = (Runner(args.runner, args.timeout, worker) for worker in range(args.workers or 1))
            runners = [stack.enter_context(closing(runner)) for runner in started]
        tally = inquiry.inquire(graphs, runners, args.output, args.budget * 60, args.labels)
    failures = tally.failures.most_common(5)
    if failures and not tally.timed + tally.refused:
        raise InputError(f"the runner answered nothing: {failures[0][0]}")
    warn(f"the runner failed on {counted(count, 'candidate')}: {why}" for why, count in failures)
    if tally.timed + tally.refused:
        note(f"added {counted(tally.timed, 'timing')} and {counted(tally.refused, 'refusal')} to {args.output}")
    elif tally.asked:
        raise InputError("the runner gave no answer within the budget; it must print a line for each, and flush it")
    else:
        note("these graphs have no candidate that is yet to be asked about")
    if tally.is_broken:
        raise InputError(
            f"the runner failed {inquiry.MAX_FAILURES} times in a row; mend it, and run this again to go on"
        )
    if tally.refused and not tally.timed:
        warn([f"the runner refused every candidate; {args.output / REFUSALS} says why"])
    return 0
