"""The command that runs the service."""

from argparse import Namespace

from fusecost.service import server


def serve(args: Namespace) -> int:
    server.serve(args.host, args.port, args.workers, args.model, args.rules, args.no_auth)
    return 0
