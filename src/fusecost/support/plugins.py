"""Finds what other installed packages add to ours: the extras, and plugins by their entry points."""

from importlib.util import find_spec
from typing import Any

from fusecost.support.errors import InputError, show


def require_extra(extra: str, module: str | None = None) -> None:
    """`module` is what the extra brings, if that has another name."""
    if not find_spec(module := module or extra):
        raise InputError(f"this needs {module}; install fusecost with its `{extra}` extra")


def installed_names(group: str) -> list[str]:
    from importlib.metadata import entry_points  # slow to import

    return sorted(entry_points(group=group).names)


def load_installed(group: str, name: str) -> Any:
    from importlib.metadata import entry_points

    try:
        return entry_points(group=group)[name].load()
    except (ImportError, AttributeError) as error:
        raise InputError(f"{show(name)}, which is installed under {group}, cannot be loaded: {error}") from None
