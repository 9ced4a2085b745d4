"""Runs the app on uvicorn."""

import json
import os
import socket
from collections.abc import Sequence
from ipaddress import ip_address

import uvicorn
from fastapi import FastAPI

from fusecost.graph.errors import InputError
from fusecost.service.app import create_app
from fusecost.service.catalog import Catalog

TOKEN_VARIABLE = "FUSECOST_TOKEN"
_SETTINGS_VARIABLE = "_FUSECOST_SETTINGS"  # workers are new processes, so their settings go by the environment


def serve(host: str, port: int, workers: int, models: Sequence[str], rules: Sequence[str], without_token: bool) -> None:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not (ip_address(address[0]).is_loopback or os.environ.get(TOKEN_VARIABLE) or without_token):
            raise InputError(f"{host} is open to other machines: set {TOKEN_VARIABLE}, or pass --no-auth")
        socket.create_server(address, family=family).close()
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    Catalog(models, rules)  # a bad model is one message here, not a traceback from each worker
    os.environ[_SETTINGS_VARIABLE] = json.dumps({"models": list(models), "rules": list(rules)})
    uvicorn.run(f"{__name__}:worker_app", factory=True, host=host, port=port, workers=workers, access_log=False)


def worker_app() -> FastAPI:
    return create_app(token=os.environ.get(TOKEN_VARIABLE), **json.loads(os.environ[_SETTINGS_VARIABLE]))
