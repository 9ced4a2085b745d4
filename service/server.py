"""Runs the app on uvicorn."""

import asyncio
import atexit
import gc
import logging
import os
import secrets
import signal
import socket
import sys
import threading
from contextlib import ExitStack
from dataclasses import asdict
from ipaddress import ip_address
from multiprocessing import parent_process, resource_tracker
from tempfile import TemporaryDirectory

import uvicorn
from starlette.types import ASGIApp

from fusecost.service.access import Access
from fusecost.service.app import create_app
from fusecost.service.catalog import Catalog
from fusecost.service.hosts import HostPolicy
from fusecost.service.logs import log, start_logging
from fusecost.service.metrics import FOLDER_VARIABLE
from fusecost.service.settings import TOKEN_VARIABLE, WRITE_TOKEN_VARIABLE, Settings
from fusecost.service.team import open_team
from fusecost.support.errors import InputError
from fusecost.support.json_text import json_text, parse_json
from fusecost.support.signals import FROM_TERMINAL, blocked, send_to_self, unblock

_SETTINGS_VARIABLE = "_FUSECOST_SETTINGS"  # workers are new processes, so their settings go by the environment
_KEEP_ALIVE_SECONDS = 75  # longer than a load balancer's, which would otherwise send into a closing connection


def serve(settings: Settings) -> None:
    if settings.workers > 1 and sys.platform == "win32":
        raise InputError("--workers must be 1 on Windows, where workers that share a port can hang")
    host, port = settings.host, settings.port
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        is_on_loopback = ip_address(address[0]).is_loopback
        if not (is_on_loopback or os.environ.get(TOKEN_VARIABLE) or settings.no_auth or settings.make_token):
            raise InputError(f"{host} is open to other machines: set {TOKEN_VARIABLE}, or pass --no-auth")
        socket.create_server(address, family=family).close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {host}:{port}: {getattr(error, 'strerror', error)}") from None
    _check(settings, is_on_loopback)
    os.environ[_SETTINGS_VARIABLE] = json_text([asdict(settings), is_on_loopback])
    start_logging(settings.log_level)
    if settings.make_token and not (os.environ.get(TOKEN_VARIABLE) or settings.no_auth):
        _make_token()
    if settings.store and not _access(settings, is_on_loopback).takes_writes:
        log(logging.WARNING, "store read-only", message=f"set {WRITE_TOKEN_VARIABLE} for the service to take timings")
    with ExitStack() as stack:
        if settings.workers > 1:
            os.environ[FOLDER_VARIABLE] = stack.enter_context(TemporaryDirectory(prefix="fusecost-metrics-"))
            with blocked(*FROM_TERMINAL):
                resource_tracker.ensure_running()  # starting it later would unblock the signal
            # A worker is deaf to Ctrl-C until uvicorn handles it there. Here, the log's thread takes it.
            stack.enter_context(blocked(signal.SIGINT))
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


def _access(settings: Settings, is_on_loopback: bool) -> Access:
    tokens = os.environ.get(TOKEN_VARIABLE), os.environ.get(WRITE_TOKEN_VARIABLE)
    return Access(*tokens, is_on_loopback, is_behind_proxy=bool(settings.allow_host))


def _make_token() -> None:
    """Before the workers start, so that all of them require the same one."""
    token = os.environ[TOKEN_VARIABLE] = secrets.token_urlsafe()
    advice = (
        "the service is closed to requests without the header 'Authorization: Bearer TOKEN'. "
        f"Set {TOKEN_VARIABLE} to keep a token of your own across restarts, or FUSECOST_NO_AUTH=1 to need none"
    )
    log(logging.WARNING, "token made", token=token, message=advice)


def _check(settings: Settings, is_on_loopback: bool) -> None:
    """A bad model or setting is one message here, not a traceback from each worker. The workers log the rest."""
    logging.disable()
    try:
        _access(settings, is_on_loopback).check()
        team = open_team(settings)
        Catalog(settings, team and team.promoted)
        if team:
            team.database.close()
        HostPolicy(settings, False, is_on_loopback)
    finally:
        logging.disable(logging.NOTSET)


def _is_of_note(record: logging.LogRecord) -> bool:
    """After a second Ctrl-C uvicorn cancels what is running, and then reports each cancellation as a fault."""
    if record.exc_info:
        return not isinstance(record.exc_info[1], asyncio.CancelledError | KeyboardInterrupt)
    return not record.getMessage().rstrip().endswith("CancelledError")


def _stop_with_supervisor() -> None:
    """Or a supervisor that was killed would leave its workers on the port."""
    if supervisor := parent_process():
        supervisor.join()
        send_to_self(signal.SIGTERM)


def worker_app() -> ASGIApp:
    given, is_on_loopback = parse_json(os.environ[_SETTINGS_VARIABLE])
    settings = Settings(**given)
    unblock(signal.SIGINT)
    start_logging(settings.log_level)
    atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)  # an idle worker is leaving by the second Ctrl-C
    logging.getLogger("uvicorn.error").addFilter(_is_of_note)
    sys.setswitchinterval(0.0005)  # a short request waits so long, each time, for a thread that reads a graph
    gc.set_threshold(100_000)  # requests free what they make without it, and a collection would pause them all
    threading.Thread(target=_stop_with_supervisor, daemon=True).start()
    return create_app(settings, _access(settings, is_on_loopback))
