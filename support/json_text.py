"""Strict JSON, for everything that users send."""

import json
from collections import Counter
from dataclasses import asdict
from typing import Any

import orjson

from fusecost.support.errors import GraphError, InputError, show

REQUIRED = object()
_TYPE_NAMES = {dict: "an object", list: "a list", str: "a string", bool: "true or false"}
_SHORT_BYTES = 512  # the strict parser is as fast on these
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


def parse_json(text: str | bytes, allow_repeats: bool = False) -> Any:
    if isinstance(text, bytes) and len(text) > _SHORT_BYTES and (document := _parsed_quickly(text)) is not None:
        return document
    try:
        text = text.decode(json.detect_encoding(text), "surrogatepass") if isinstance(text, bytes) else text
        return json.loads(text) if allow_repeats else _STRICT.decode(text)
    except InputError:
        raise
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from None


def _parsed_quickly(text: bytes) -> Any:
    """None unless orjson reads it as the strict parser would. It rounds huge integers, and overlooks repeated names."""
    digits = text.translate(_DIGITS_AS_ZEROS)
    if b"0" * 20 in digits or b"-" + b"0" * 19 in digits or rb"\u003" in text:  # the last may be an escaped colon
        return None
    try:
        document = orjson.loads(text)
        return document if orjson.dumps(document).count(b":") == text.count(b":") else None
    except (ValueError, TypeError):
        return None


def json_bytes(document: Any) -> bytes:
    """A dataclass is written as an object."""
    try:
        return orjson.dumps(document)
    except TypeError:  # a name may hold half a surrogate pair, which only an escape can carry
        return json.dumps(document, default=asdict).encode()


def typed_field(entry: dict[str, Any], key: str, kind: type, where: str, default: Any = REQUIRED) -> Any:
    value = entry.get(key)
    if isinstance(value, kind):
        return value
    if value is not None:
        raise GraphError(f"{where}: {key!r} must be {_TYPE_NAMES[kind]}, not {show(value)}")
    if default is REQUIRED:
        raise GraphError(f"{where} has no {key!r}")
    return default


def objects(entry: dict[str, Any], key: str, where: str) -> list[dict[str, Any]]:
    """A list of objects, as vendors write it: the list or an object may be null when it is empty."""
    items: list[Any] = [{} if item is None else item for item in typed_field(entry, key, list, where, [])]
    if not set(map(type, items)) <= {dict}:
        raise GraphError(f"{where}: {key!r} must be a list of objects, not {show(items)}")
    return items


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"the name {show(key)} appears twice in one JSON object")
    return result


_STRICT = json.JSONDecoder(object_pairs_hook=_without_repeats)
