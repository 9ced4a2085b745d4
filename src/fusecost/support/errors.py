"""Errors that the caller can mend. Each message is one line that names the culprit."""

import reprlib

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = 200
_BRIEF.maxlist = _BRIEF.maxtuple = 12
_BRIEF.maxlevel = 3


class InputError(ValueError):
    """A graph, candidate, option, data set or model cannot be used as given."""


class GraphError(InputError):
    """A graph is malformed."""

    inputs = ""  # of the node at fault, with their shapes; these tell most where the caller chose the sizes


def show(value: object) -> str:
    """A user's value as it goes into a message: quoted, on one line, and short."""
    return repr(value) if type(value) is str and len(value) < 100 else _BRIEF.repr(value)
