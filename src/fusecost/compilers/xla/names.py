"""The names of modules, and of the user's functions behind them."""

import os
import re

_PREFIX = "fusecost_version_"
_ADDED = re.compile(rf"^p?jit_({_PREFIX}[0-9a-f]+_)?")


def version_name(function: object) -> str:
    """A new one each time. The hook tells a version's modules from all others by it."""
    own = function_name(f"jit_{getattr(function, '__name__', type(function).__name__)}")
    return f"{_PREFIX}{os.urandom(6).hex()}_{re.sub(r'[^A-Za-z0-9_]', '', own).rstrip('_') or 'function'}"


def is_version(function: object) -> bool:
    return getattr(function, "__name__", "").startswith(_PREFIX)


def function_name(module_name: str) -> str:
    name = _ADDED.sub("", module_name)
    return "lambda" if name.strip("_") == "lambda" else name
