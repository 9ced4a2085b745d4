"""The command that runs the service."""

from argparse import Namespace
from dataclasses import fields

from fusecost.service import server
from fusecost.service.settings import Settings


def serve(args: Namespace) -> int:
    given = args.from_environment() | {
        field.name: getattr(args, field.name) for field in fields(Settings) if field.name in args
    }
    server.serve(Settings(**given))
    return 0
