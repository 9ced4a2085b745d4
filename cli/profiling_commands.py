"""The command that measures a machine."""

import os
import signal
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from importlib.util import find_spec

from fusecost.cli.output import note, warn
from fusecost.model.storage import MODEL_BY_DEVICE, load_model
from fusecost.readers.loading import load_graph
from fusecost.support.errors import InputError


def profile(args: Namespace) -> int:
    extra, needed = ("ray", ("ray", "torch")) if args.ray else ("torch", ("torch",))
    if missing := [name for name in needed if not find_spec(name)]:
        raise InputError(f"this needs {missing[0]}; install fusecost with its `{extra}` extra")
    from fusecost.profiling import campaign
    from fusecost.profiling.bench import Bench

    model = load_model(args.model or MODEL_BY_DEVICE[args.device])
    # A file's name is its family, since exporters give all their graphs one name.
    graphs = [replace(load_graph(path, dict(args.dim)), name=path.name) for path in args.graphs]
    with ExitStack() as stack:
        for ending in (signal.SIGTERM, signal.SIGHUP):  # like Ctrl-C, so that the workers end too
            stack.callback(signal.signal, ending, signal.signal(ending, signal.default_int_handler))
        benches: Sequence[campaign.AnyBench]
        if args.ray:
            from fusecost.profiling.cluster import remote_benches

            benches = stack.enter_context(remote_benches(args.ray, args.device, args.threads, args.workers))
        else:
            count = args.workers or (1 if args.device == "cpu" else min(os.cpu_count() or 1, 8))
            benches = [stack.enter_context(closing(Bench(args.device, args.threads))) for _ in range(count)]
        suite = iter(graphs) if graphs else campaign.built_in_suite(MODEL_BY_DEVICE[args.device])
        labels, failures = campaign.profile(suite, model, benches, args.output, args.budget * 60)
    warn(f"{count} candidates failed: {why}" for why, count in failures.most_common(5))
    if failures and not labels:
        raise InputError("no candidate could be timed")
    note(f"added {labels} timings to {args.output}" if labels else "these graphs have no merge that is yet to be timed")
    return 0
