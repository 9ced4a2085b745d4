"""Warnings as records. Programs go by the code and the subjects, and the words are only for people."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from fusecost.support.errors import InputError, show
from fusecost.support.prose import quoted

UNTIMED_DEVICE = "untimed_device"  # the code of a graph for a compiler and a device that no shipped model is for
MAX_NAMED = 4  # of the others that a folded warning stands for


class Diagnostic(NamedTuple):
    code: str  # which kind it is; empty for one of which only the text is known
    message: str
    subjects: tuple[str, ...] = ()  # the names that it is about; the first tells it from others of its kind
    advice: str = ""  # how to settle it on the command line
    dims: tuple[str, ...] = ()  # the sizes that would settle it

    @property
    def text(self) -> str:
        return f"{self.message}. {self.advice}" if self.advice else self.message

    def to_json(self) -> dict[str, Any]:
        return {key: list(value) if type(value) is tuple else value for key, value in self._asdict().items() if value}

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> "Diagnostic":
        code, message, advice = entry.get("code"), entry.get("message"), entry.get("advice", "")
        subjects, dims = entry.get("subjects", []), entry.get("dims", [])
        if type(subjects) is type(dims) is list and set(map(type, [code, message, advice, *subjects, *dims])) == {str}:
            return cls(str(code), str(message), tuple(subjects), advice, tuple(dims))
        raise InputError(f"a diagnostic needs a 'code' and a 'message', and lists of names, not {show(entry)}")


def diagnostics_of(texts: Iterable[str], entries: Iterable[dict[str, Any]]) -> dict[str, Diagnostic]:
    """By text. Files and answers have the texts, and beside them the records of those whose writer knew a code."""
    records = {each.text: each for each in map(Diagnostic.from_json, entries)}
    return {text: records.get(text, Diagnostic("", text)) for text in texts}


def assumed_count(code: str, what: str, subject: str, count: int, dim: str) -> Diagnostic:
    """Of a loop's trips, or of the items in a sequence."""
    message = f"{what} is not known before it runs; assumed {count}"
    return Diagnostic(code, message, (subject,), f"Set it with --dim {dim}=COUNT", (dim,))


def by_kind(diagnostics: Iterable[Diagnostic]) -> list[list[Diagnostic]]:
    """One with no code is a kind of its own."""
    kinds: dict[str | Diagnostic, list[Diagnostic]] = {}
    for diagnostic in dict.fromkeys(diagnostics):
        kinds.setdefault(diagnostic.code or diagnostic, []).append(diagnostic)
    return list(kinds.values())


def folded_text(alike: Sequence[Diagnostic]) -> str:
    """The first in full, and the others by their subjects."""
    first, *others = alike
    if names := dict.fromkeys(name for other in others for name in other.subjects[:1] if (name,) != first.subjects[:1]):
        return f"{first.text}; likewise for {quoted(names, MAX_NAMED)}"
    return f"{first.text}; and {len(others):,} more like it" if others else first.text
