"""The command that runs the service."""

from argparse import Namespace

from fusecost.cli.option_flags import given_by_environment, given_by_flags
from fusecost.service import server
from fusecost.service.settings import Settings


def serve(args: Namespace) -> int:
    given = given_by_environment(Settings) | given_by_flags(args, Settings)
    server.serve(Settings(**given))
    return 0
