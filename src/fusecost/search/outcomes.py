"""What scoring finds of a candidate, and its two forms in JSON: as objects, and as text."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from operator import sub
from typing import Any

from fusecost.graph.refusal import Refusal
from fusecost.model.scorer import Estimate
from fusecost.support.diagnostics import Diagnostic
from fusecost.support.json_text import json_bytes
from fusecost.support.native.arrays import spelled

Priced = tuple[Estimate, float, float]  # with the time of its baseline, and its p_gain
Outcome = Priced | Refusal

_NUMBERS = ("time_us", "baseline_us", "gain_us", "p_gain", "low_us", "high_us")
_NO_WORDS: dict[str, Any] = {"basis": None, "untimed_ops": [], "unfamiliar": [], "note": None}
_ILLEGAL = {"legal": False, "reason": None, **dict.fromkeys(_NUMBERS), **_NO_WORDS}


def as_document(outcome: Outcome) -> dict[str, Any]:
    if isinstance(outcome, Refusal):
        return _ILLEGAL | {"reason": {"code": outcome.code, "message": outcome.message}}
    (time_us, low_us, high_us, basis, untimed, unfamiliar, note), baseline_us, p_gain = outcome
    return {
        "legal": True,
        "reason": None,
        "time_us": time_us,
        "baseline_us": baseline_us,
        "gain_us": baseline_us - time_us,
        "p_gain": p_gain,
        "low_us": low_us,
        "high_us": high_us,
        "basis": basis,
        "untimed_ops": sorted(untimed) if untimed else [],
        "unfamiliar": sorted(unfamiliar) if unfamiliar else [],
        "note": note and note.text,
    }


def as_texts(outcomes: Sequence[Outcome], ids: Iterable[Any]) -> list[bytes]:
    """What `json_bytes` gives for each one's document, with its id. Spelling the numbers is most of that work."""
    priced = [each for each in outcomes if not isinstance(each, Refusal)]
    texts = _priced_texts(priced) if priced else []
    if len(texts) < len(outcomes):
        legal = iter(texts)
        texts = [json_bytes(as_document(each)) if isinstance(each, Refusal) else next(legal) for each in outcomes]
    return [text if its is None else b'{"id":%b,%b' % (json_bytes(its), text[1:]) for text, its in zip(texts, ids)]


def _priced_texts(priced: list[Priced]) -> list[bytes]:
    estimates, baselines, p_gains = zip(*priced)
    times, lows, highs, *words = zip(*estimates)
    numbers = spelled([*times, *baselines, *map(sub, baselines, times), *p_gains, *lows, *highs])
    columns = (numbers[start : start + len(priced)] for start in range(0, len(numbers), len(priced)))
    return [*map(bytes.__mod__, map(_form, *words), zip(*columns))]


@lru_cache(maxsize=1024)
def _form(*words: Any) -> bytes:
    """With a gap for each number. `words` are what follows the times in an Estimate."""
    text = json_bytes(as_document((Estimate(0, 0, 0, *words), 0, 0))).replace(b"%", b"%%")
    return text.replace(b'":0,', b'":%b,', len(_NUMBERS))


def notes_of(outcomes: Iterable[Outcome]) -> dict[str, Diagnostic]:
    """By their texts."""
    notes = [each[0][-1] for each in outcomes if not isinstance(each, Refusal)]
    return {note.text: note for note in dict.fromkeys(filter(None, notes))}
