"""Runs the app on uvicorn."""

import gc
import json
import os
import signal
import socket
import sys
import threading
from contextlib import nullcontext
from dataclasses import asdict
from ipaddress import ip_address
from multiprocessing import parent_process
from tempfile import TemporaryDirectory

import uvicorn
from starlette.types import ASGIApp

from fusecost.service.app import create_app
from fusecost.service.catalog import Catalog
from fusecost.service.logs import start_logging
from fusecost.service.metrics import FOLDER_VARIABLE
from fusecost.service.settings import Settings
from fusecost.support.errors import InputError

TOKEN_VARIABLE = "FUSECOST_TOKEN"
_SETTINGS_VARIABLE = "_FUSECOST_SETTINGS"  # workers are new processes, so their settings go by the environment
_KEEP_ALIVE_SECONDS = 75  # longer than a load balancer's, which would otherwise send into a closing connection


def serve(settings: Settings) -> None:
    host, port = settings.host, settings.port
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not (ip_address(address[0]).is_loopback or os.environ.get(TOKEN_VARIABLE) or settings.no_auth):
            raise InputError(f"{host} is open to other machines: set {TOKEN_VARIABLE}, or pass --no-auth")
        socket.create_server(address, family=family).close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {host}:{port}: {getattr(error, 'strerror', error)}") from None
    Catalog(settings)  # a bad model is one message here, not a traceback from each worker
    os.environ[_SETTINGS_VARIABLE] = json.dumps(asdict(settings))
    start_logging(settings.log_level)
    with TemporaryDirectory(prefix="fusecost-metrics-") if settings.workers > 1 else nullcontext() as folder:
        if folder:
            os.environ[FOLDER_VARIABLE] = folder
        uvicorn.run(
            f"{__name__}:worker_app",
            factory=True,
            host=host,
            port=port,
            workers=settings.workers,
            access_log=False,
            log_config=None,
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=int(settings.max_seconds) + 1,
        )


def _stop_with_supervisor() -> None:
    """Or a supervisor that was killed would leave its workers on the port."""
    if supervisor := parent_process():
        supervisor.join()
        os.kill(os.getpid(), signal.SIGTERM)


def worker_app() -> ASGIApp:
    settings = Settings(**json.loads(os.environ[_SETTINGS_VARIABLE]))
    start_logging(settings.log_level)
    sys.setswitchinterval(0.0005)  # a short request waits so long, each time, for a thread that reads a graph
    gc.set_threshold(100_000)  # requests free what they make without it, and a collection would pause them all
    threading.Thread(target=_stop_with_supervisor, daemon=True).start()
    return create_app(settings, os.environ.get(TOKEN_VARIABLE))
