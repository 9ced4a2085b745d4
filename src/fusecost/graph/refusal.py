"""Why some nodes may not be one group."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Refusal:
    """Why some nodes may not be one group: a `code` for programs, and a `message` for people."""

    code: str
    message: str
