"""The commands that measure on behalf of a program or a graph, and the one that shows what that has found."""

import os
import subprocess
import sys
from argparse import Namespace
from contextlib import ExitStack, closing
from pathlib import Path

from fusecost.cli.graph_inputs import bind, search_options
from fusecost.cli.output import note, print_json, print_table, warn
from fusecost.cli.plan_table import print_plan
from fusecost.measure.tuning import store
from fusecost.measure.tuning.results import Result, read_results, results_bytes
from fusecost.model.shipped import default_model
from fusecost.model.storage import load_model
from fusecost.readers.loading import read_file
from fusecost.report.account import Account, row_of
from fusecost.support.errors import InputError, show
from fusecost.support.files import write_whole
from fusecost.support.json_text import json_digest
from fusecost.support.prose import counted, quoted
from fusecost.support.user_cache import cache_folder


def run(args: Namespace) -> int:
    """The script gets a Python of its own, with nothing of the command's signals, streams or modules."""
    words = args.script[args.script[:1] == ["--"] :]
    if not words:
        raise InputError("give a script; see `fusecost run --help`")
    if not os.path.isfile(words[0]):
        raise InputError(f"{words[0]}: there is no such script")
    if args.export and os.path.exists(args.export) and os.path.samefile(args.export, words[0]):
        raise InputError(f"--export {args.export} would overwrite the script; write to another file")
    if args.results and not args.frozen:
        raise InputError("--results goes with --frozen")
    if args.results:
        read_results(args.results)  # so that its faults come before the script starts
    options = {} if args.tune is None else {"tune": args.tune}
    if args.frozen:
        options = {"frozen": str(args.results.resolve()) if args.results else True}
    settings = ascii({"options": options, "export": args.export and str(args.export.resolve())})
    command = [sys.executable, "-P", str(Path(__file__).with_name("launcher.py")), settings, *words]
    if sys.platform == "win32":  # where no process can become another
        return subprocess.call(command)
    os.execv(command[0], command)


def tuned(args: Namespace) -> int:
    results = read_results(args.file) if args.file else store.all_results()
    known = {result.function.partition(" (")[0] for result in results}
    if unknown := [name for name in args.function if name not in known]:
        raise InputError(
            f"there is no result for {show(unknown[0])}; there are some for {quoted(sorted(known)) or 'none'}"
        )
    results = [each for each in results if not args.function or each.function.partition(" (")[0] in args.function]
    if not results:
        if args.output:
            raise InputError("there are no results to export; compile something first, as with `fusecost run`")
        note("there are no tuned results")
    elif args.output or args.share:
        _export(results, args)
    else:
        rows = [("function", "graph", "compiler", "device", "threads", "changes", "gain", "basis")]
        for each in results:
            function, *told = row_of(Account(each.function, each.steps, False, each.note, each.comparison))
            machine = each.machine.compiler, each.machine.device, str(each.machine.threads)
            rows.append((function, each.graph[:8], *machine, *told))  # type: ignore[arg-type]
        print_table(rows, "<<<<><><")
    return 0


def _export(results: list[Result], args: Namespace) -> None:
    if args.output:
        write_whole(args.output, results_bytes(results))
        note(f"wrote {counted(len(results), 'result')} to {args.output}")
    if args.share:
        from fusecost.cli.remote import writing_to

        with writing_to(args.share) as client:
            kept = client.send_results(results)
        note(f"the service has kept {kept:,} of {counted(len(results), 'result')}")


def tune(args: Namespace) -> int:
    from fusecost.measure.recording import Recording, sole_writer
    from fusecost.measure.runner import Command, Runner
    from fusecost.measure.tuning.partitions import confirmed_plan

    if args.name and not args.share:
        raise InputError("--as goes with --share")
    graph = bind(read_file(args.graph), args)
    model, options = load_model(args.model or default_model(graph.compiled_for)), search_options(args)
    folder = args.output or cache_folder() / "timings" / f"runner-{json_digest([args.runner, os.getcwd()])[:8]}"
    with ExitStack() as stack:
        runner = stack.enter_context(closing(Runner(Command.users(args.runner, args.timeout))))
        stack.enter_context(store.measuring_alone())
        stack.enter_context(sole_writer(folder))
        found = confirmed_plan(graph, model, options, runner, args.seconds, Recording(folder), args.graph.name)
    document = found.plan.to_json() | {"tuning": found.to_json()}
    if args.json:
        print_json(document)
    else:
        print_plan(found.plan, "the runner's", basis="as the runner has timed it, and else as predicted")
        warn(found.plan.warnings)
    changes, trials = counted(len(found.changes), "change"), counted(found.trials, "trial")
    where = f", which are in {folder}" if found.trials else ""
    note(f"made {changes} to save {found.saved_us:,.1f} us, after {trials}{where}")
    if args.share and not found.trials:
        warn(["the plan is not shared, since no timing backs it"])
    elif args.share:
        from fusecost.cli.remote import writing_to

        with writing_to(args.share, args.name) as client:
            client.keep_plan(graph, document)
        note(f"{args.share} now gives this plan for this graph")
    return 0
