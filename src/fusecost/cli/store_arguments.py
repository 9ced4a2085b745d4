"""The grammar of the commands that use a store, directly or through a service."""

import os
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path

from fusecost.cli.actions import WRITTEN
from fusecost.cli.values import MODEL_HELP


def add_store_commands(command: Callable[[str, str, str], ArgumentParser]) -> None:
    send = command("send", "sending", "send a data set to a service that has a store")
    pull = command("pull", "store", "write a store's data set, or one of its models")
    promote = command("promote", "store", "make a model the one that answers to a name")
    rollback = command("rollback", "store", "have the model before the last promotion answer again")
    history = command("history", "store", "list a store's names with their promotions, and its data sets")

    send.add_argument("dataset", type=Path, help="a data set's folder")
    send.add_argument("--as", dest="name", required=True, help="the store's data set to add it to")
    send.add_argument("--url", required=True, help="of the service; its token is taken from FUSECOST_WRITE_TOKEN")

    pull.add_argument("name", help="of a data set; or with --model, a promoted name or a digest")
    pull.add_argument("--model", dest="is_model", action="store_true", help="write that model's file")
    pull.add_argument("-o", "--output", **WRITTEN, required=True, help="the folder, or the model's file, to write")

    promote.add_argument("model", help=f"{MODEL_HELP}; or the digest of one in the store")
    promote.add_argument("--as", dest="name", required=True, help="the name that it is to answer to")
    promote.add_argument(
        "--judge",
        metavar="DATASET",
        help="a folder, or a data set in the store. If the model is worse on it than the live one, the status is 1",
    )
    promote.add_argument("--against", metavar="MODEL", help="the live model, if the service has it from a file")
    rollback.add_argument("name", help="that was promoted")
    for each in (promote, history):
        each.add_argument("--json", action="store_true", help="print JSON")
    stated = os.environ.get("FUSECOST_STORE") or None
    for each in (pull, promote, rollback, history):
        summary = "a folder or a database's URL (default: FUSECOST_STORE)"
        each.add_argument("--store", default=stated, required=not stated, help=summary)
