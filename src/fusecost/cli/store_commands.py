"""The commands that work on a store directly. Every service that has it follows."""

from argparse import Namespace
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from fusecost.cli.output import note, print_json, print_table, warn
from fusecost.model.cost_model import CostModel
from fusecost.model.shipped import shipped_names
from fusecost.model.storage import ModelFile, model_path, parse_model, read_model
from fusecost.store import models
from fusecost.store.database import Database, checked_name
from fusecost.store.history import history as history_of
from fusecost.support.errors import InputError, show
from fusecost.support.files import write_whole
from fusecost.support.prose import counted, listed, printable, quoted

if TYPE_CHECKING:
    from fusecost.training.verdict import Verdict

_SHORT = 12  # digits of a digest that are shown, and that are enough to name a model


def pull(args: Namespace) -> int:
    with closing(Database(args.store)) as database:
        if args.is_model:
            write_whole(args.output, _stored_model(database, args.name)[1])
            note(f"wrote {args.output}")
            return 0
        from fusecost.store import pulling

        counts = pulling.pull(database, args.name, args.output)
    note(f"wrote {listed(counted(count, kind) for kind, count in counts.items())} to {args.output}")
    return 0


def _stored_model(database: Database, wanted: str) -> ModelFile:
    live, digests = models.live_digests(database), {move.digest for move in models.moves(database) if move.digest}
    fitting = [digest for digest in digests if len(wanted) >= _SHORT and digest.startswith(wanted)]
    digest = live.get(wanted) or (fitting[0] if len(fitting) == 1 else None)
    if not (file := digest and models.kept_model(database, digest)):
        names = quoted(sorted(live)) or "none"
        raise InputError(f"{database.shown} has no model {show(wanted)}; its promoted names are {names}")
    return file


def promote(args: Namespace) -> int:
    name = checked_name(args.name, "a model")
    if args.against and not args.judge:
        raise InputError("--against needs timings to compare the models on; give them with --judge")
    with closing(Database(args.store)) as database:
        is_digest = not model_path(args.model).is_file() and set(args.model) <= set("0123456789abcdef")
        file = _stored_model(database, args.model) if is_digest else read_model(args.model)
        model, replaced = parse_model(*file), models.live_digests(database).get(name)
        live = _rival(database, name, args.against)
        verdict = _verdict(database, args.judge, model, live) if args.judge else None
        is_new = replaced != model.info.digest
        is_refused = bool(verdict and (verdict.is_worse if live else not verdict.is_fit))
        if is_new and not is_refused:
            models.promote(database, name, model.info.digest, file[1], replaced, verdict and verdict.to_json())
    if args.json:
        outcome = {"name": name, "digest": model.info.digest, "promoted": is_new and not is_refused}
        print_json(outcome | {"verdict": verdict and verdict.to_json()})
    elif verdict:
        print("\n".join(map(printable, verdict.sentences)))
    warn(verdict.warnings if verdict else ["the model was not judged; --judge DATASET compares it with the live one"])
    if live and live.target.compiler.name != model.target.compiler.name:
        warn([f"it is for {model.target.compiler.name} code, and the live model for {live.target.compiler.name}"])
    short = model.info.digest[:_SHORT]
    note(f"{name} stays as it is" if is_refused else f"{short} {'now' if is_new else 'already'} answers to {name}")
    return int(is_refused)


def _rival(database: Database, name: str, against: str | None) -> CostModel | None:
    """The store does not know a model that a service has from a file."""
    if against:
        return parse_model(*read_model(against))
    if name in models.live_digests(database):
        live = parse_model(*_stored_model(database, name))
        return replace(live, info=replace(live.info, name=name))
    return parse_model(*read_model(name)) if name in shipped_names() else None


def _verdict(database: Database, judged_on: str, model: CostModel, live: CostModel | None) -> "Verdict":
    """A path comes before a name in the store."""
    from fusecost.readers.timings.launches import Join
    from fusecost.store import pulling
    from fusecost.training.sources import notes_on, only_one, read_sources
    from fusecost.training.verdict import judge

    with TemporaryDirectory() as scratch:
        if not (folder := Path(judged_on)).exists():
            counts = pulling.pull(database, judged_on, folder := Path(scratch, "pulled"))
            if not (counts["timing"] or counts["pair"]):
                raise InputError(f"the data set {show(judged_on)} has only refusals, so it cannot judge a model")
        sources = read_sources([folder], Join(codegen=model.target.compiler.name))
        for line in notes_on(sources):
            note(line)
        return judge(only_one(sources), model, live)


def rollback(args: Namespace) -> int:
    with closing(Database(args.store)) as database:
        digest = models.roll_back(database, args.name)
    if digest or args.name in shipped_names():
        note(f"{digest[:_SHORT] if digest else 'the shipped model'} answers to {args.name} again")
    else:
        warn([f"no model is promoted as {args.name} now, so only a service with a file of that name answers to it"])
    return 0


def history(args: Namespace) -> int:
    with closing(Database(args.store)) as database:
        found = history_of(database)
    if args.json:
        print_json(found)
        return 0
    moves = [("name", "when, UTC", "action", "model", "verdict", "")]
    last = {move["name"]: move for move in found["moves"]}
    for move in found["moves"]:
        name, digest, verdict = move["name"], (move["digest"] or "none")[:_SHORT], move["verdict"] or {}
        state = "live" if move is last[name] else ""
        moves.append((name, _when(move["made_at"]), move["action"], digest, verdict.get("status", ""), state))
    print_table(moves, "<<<<<<")
    print()
    datasets = [
        (each["name"], f"{each['rows']:,}", _when(each["changed_at"]), str(each["target"].get("device", "")))
        for each in found["datasets"]
    ]
    print_table([("data set", "rows", "last added to, UTC", "device"), *datasets], "<><<")
    return 0


def _when(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"
