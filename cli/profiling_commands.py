"""The command that measures a machine."""

import os
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from importlib.util import find_spec

from fusecost.cli.output import note, warn
from fusecost.model.shipped import default_model
from fusecost.model.storage import load_model
from fusecost.readers.loading import load_graph
from fusecost.support.errors import InputError, show
from fusecost.targets.compiler import Compiler
from fusecost.targets.registry import compiler_for_device, find_compiler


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


def profile(args: Namespace) -> int:
    compiler = _compiler(args)
    for extra in ("ray" if args.ray else None, compiler.timer_needs.extra):
        if extra and not find_spec(extra):
            raise InputError(f"this needs {extra}; install fusecost with its `{extra}` extra")
    from fusecost.profiling import campaign
    from fusecost.profiling.bench import Bench

    shipped = default_model(compiler.device_kind)
    model = load_model(args.model or shipped)
    # A file's name is its family, since exporters give all their graphs one name.
    graphs = [replace(load_graph(path, dict(args.dim)), name=path.name) for path in args.graphs]
    with ExitStack() as stack:
        benches: Sequence[campaign.AnyBench]
        if args.ray:
            from fusecost.profiling.cluster import remote_benches

            benches = stack.enter_context(remote_benches(args.ray, compiler, args.threads, args.workers))
        else:
            count = args.workers or min(os.cpu_count() or 1, compiler.timer_needs.workers)
            benches = [stack.enter_context(closing(Bench(compiler.name, args.threads))) for _ in range(count)]
        suite = iter(graphs) if graphs else campaign.built_in_suite(shipped)
        labels, failures = campaign.profile(suite, compiler, model, benches, args.output, args.budget * 60)
    warn(f"{count} candidates failed: {why}" for why, count in failures.most_common(5))
    if failures and not labels:
        raise InputError("no candidate could be timed")
    note(f"added {labels} timings to {args.output}" if labels else "these graphs have no merge that is yet to be timed")
    return 0
