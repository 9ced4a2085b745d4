"""The arguments of one call of a function."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Given(NamedTuple):
    positional: Sequence[Any]
    named: Mapping[str, Any] = {}

    def to(self, function: Any) -> Any:
        return function(*self.positional, **self.named)
