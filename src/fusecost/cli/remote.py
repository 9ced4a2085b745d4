"""`--url`: has a service do a command's work."""

import os
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import httpx

from fusecost.graph.types import Graph
from fusecost.search.candidates import Candidate
from fusecost.search.legality.registry import NO_RULES
from fusecost.search.options import Options
from fusecost.search.scoring import CandidateScorer
from fusecost.service.client import AuthenticationError, Client, ServiceUnavailableError
from fusecost.support.errors import InputError, show

TIMEOUT_SECONDS = 600  # the service has a limit of its own, which should be the one to end a long search


@contextmanager
def served_model(args: Namespace, graph: Graph, options: Options) -> Iterator[Client]:
    """It keeps to one model, even if the service's names move meanwhile. A failure is an InputError."""
    if callable(options.rules):
        raise InputError("a service reads no rule file of yours; give --rules the name that it offers the rules under")
    try:
        with _client(args.url, args.model) as client:
            digest = client.preamble(graph)["model"]["digest"]  # the default depends on the graph
        with _client(args.url, digest) as client:
            yield client
    except AuthenticationError as error:
        raise InputError(f"{args.url}: {error}; the command takes it from FUSECOST_TOKEN") from None
    except ServiceUnavailableError as error:
        raise InputError(f"the service failed: {error}") from None


def _client(url: str, model: str | None) -> Client:
    token = os.environ.get("FUSECOST_TOKEN", "").strip()
    if not (token.isascii() and token.isprintable()):  # httpx would put it into its message
        raise InputError("FUSECOST_TOKEN must be one line of ASCII")
    try:
        if httpx.URL(url).scheme in ("http", "https") and httpx.URL(url).host:
            return Client(url, model=model, timeout=TIMEOUT_SECONDS, token=token)
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise InputError(f"--url must be like http://127.0.0.1:8000, not {show(url)}")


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
