"""The settings of `fusecost serve`, by flag or by environment variable."""

import os
from argparse import SUPPRESS, Action, ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from functools import partial
from typing import Any

from fusecost.cli.values import between, byte_count, positive_number
from fusecost.service.settings import Settings
from fusecost.support.errors import InputError, show

_SWITCH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_LEVELS = ("debug", "info", "warning", "error")


def add_service_arguments(serve: ArgumentParser) -> None:
    group = serve.add_argument_group("settings", "Each is also read from FUSECOST_NAME, such as FUSECOST_MODEL_DIR.")
    actions = []

    def add(flag: str, summary: str, metavar: str | None = None, **how: Any) -> None:
        default = getattr(Settings, flag[2:].replace("-", "_"))
        how |= {"metavar": metavar} if metavar else {}
        summary += f" (default: {default})" if default else ""
        actions.append(group.add_argument(flag, default=SUPPRESS, help=summary, **how))

    count = between(1, 10**9)
    add("--host", "the address to listen on")
    add("--port", "the port", type=between(0, 65535))
    add("--workers", "processes that answer", "N", type=between(1, 1024))
    add("--model", "a model's name or file to serve; the first is the default (repeatable)", action="append")
    add("--model-dir", "a folder of .model files, read again as they change", "FOLDER")
    add("--rules", "a TOML rule set to offer by name (repeatable)", "FILE", action="append")
    add("--no-auth", "serve other machines without FUSECOST_TOKEN", action="store_true")
    add("--log-level", "info logs every request", type=str.lower, choices=_LEVELS)
    add("--planners", "plans that each worker runs at once", "N", type=between(1, 1024))
    add("--max-waiting", "long requests that each worker holds at once", "N", type=count)
    add("--max-body-bytes", "of a request, once unpacked", "BYTES", type=byte_count)
    add("--max-graph-nodes", "of a graph", "N", type=count)
    add("--max-candidates", "or feature rows, in a request", "N", type=count)
    add("--max-rank", "of a tensor", "N", type=count)
    add("--max-seconds", "for a plan, or a batch of scores", "S", type=positive_number)
    add("--cache-bytes", "about how much each process keeps of graphs", "BYTES", type=byte_count)
    serve.set_defaults(from_environment=partial(_from_environment, actions))


def _from_environment(actions: list[Action]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for action in actions:
        name = f"FUSECOST_{action.dest.upper()}"
        # Kubernetes sets FUSECOST_PORT to a URL in every pod beside a service of that name.
        if (text := os.environ.get(name, "").strip()) and not text.startswith("tcp://"):
            try:
                settings[action.dest] = _converted(action, text)
            except (ArgumentTypeError, ValueError, KeyError):
                raise InputError(f"{name} cannot be {show(text)}; see `fusecost serve --help`") from None
    return settings


def _converted(action: Action, text: str) -> Any:
    if isinstance(default := getattr(Settings, action.dest), tuple):
        return [item.strip() for item in text.split(",") if item.strip()]
    if isinstance(default, bool):
        return _SWITCH[text.lower()]
    convert: Callable[[str], Any] = action.type if callable(action.type) else str
    if action.choices and convert(text) not in action.choices:
        raise ValueError(text)
    return convert(text)
