"""`--url`: has a service do a command's work."""

import os
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any

import httpx

from fusecost.graph.types import Graph
from fusecost.search.candidates import Candidate
from fusecost.search.legality.registry import NO_RULES
from fusecost.search.options import Options
from fusecost.search.scoring import CandidateScorer
from fusecost.service.client import AuthenticationError, Client, ServiceUnavailableError
from fusecost.service.settings import TOKEN_VARIABLE, WRITE_TOKEN_VARIABLE
from fusecost.support.errors import InputError, show

TIMEOUT_SECONDS = 600  # the service has a limit of its own, which should be the one to end a long search


@contextmanager
def served_model(args: Namespace, graph: Graph, options: Options) -> Iterator[Client]:
    """It keeps to one model, even if the service's names move meanwhile. A failure is an InputError."""
    if callable(options.rules):
        raise InputError("a service reads no rule file of yours; give --rules the name that it offers the rules under")
    with _client(args.url, args.model, TOKEN_VARIABLE) as client:
        digest = client.preamble(graph)["model"]["digest"]  # the default depends on the graph
    with _client(args.url, digest, TOKEN_VARIABLE) as client:
        yield client


def writing_to(url: str, model: str | None = None) -> AbstractContextManager[Client]:
    return _client(url, model, WRITE_TOKEN_VARIABLE)


@contextmanager
def _client(url: str, model: str | None, token_variable: str) -> Iterator[Client]:
    token = os.environ.get(token_variable, "").strip()
    if not (token.isascii() and token.isprintable()):  # httpx would put it into its message
        raise InputError(f"{token_variable} must be one line of ASCII")
    if not _is_url(url):
        raise InputError(f"a service's URL must be like http://127.0.0.1:8000, not {show(url)}")
    try:
        with Client(url, model=model, timeout=TIMEOUT_SECONDS, token=token) as client:
            yield client
    except AuthenticationError as error:
        raise InputError(f"{url}: {error}; the command takes it from {token_variable}") from None
    except ServiceUnavailableError as error:
        raise InputError(f"the service failed: {error}") from None


def _is_url(text: str) -> bool:
    try:
        return httpx.URL(text).scheme in ("http", "https") and bool(httpx.URL(text).host)
    except (httpx.InvalidURL, UnicodeError):
        return False


class ServedScorer(CandidateScorer):
    """The service also judges what is legal, since it may have rules that are not here."""

    def __init__(self, graph: Graph, client: Client, options: Options) -> None:
        super().__init__(graph, client, replace(options, rules=NO_RULES))
        self._asked = client, graph, options

    def documents(
        self, candidates: Iterable[Candidate], check_time: Callable[[], None] = lambda: None
    ) -> list[dict[str, Any]]:
        client, graph, options = self._asked
        return [score.to_json() for score in client.score(graph, list(candidates), options)]
