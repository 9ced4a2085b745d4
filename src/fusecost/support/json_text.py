"""Reads and writes all our JSON. The standard library does the work: faster parsers end the process when memory runs
out, and refuse half a surrogate pair, which a name may hold."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from fusecost.support.errors import GraphError, InputError, show

REQUIRED = object()
_TYPE_NAMES = {dict: "an object", list: "a list", str: "a string", bool: "true or false"}


def parse_json(text: str | bytes, allow_repeats: bool = False) -> Any:
    """Raises InputError, which is a ValueError, for anything but JSON."""
    try:
        text = decoded(text) if isinstance(text, bytes) else text
        return json.loads(text) if allow_repeats else _STRICT.decode(text)
    except InputError:
        raise
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from None


def decoded(content: bytes, errors: str = "surrogatepass") -> str:
    """JSON may come in UTF-8, UTF-16 or UTF-32."""
    return content.decode(json.detect_encoding(content), errors)


def json_text(
    document: Any, sort_keys: bool = False, ensure_ascii: bool = True, default: Callable[[Any], Any] | None = None
) -> str:
    """The form of stored files, which `parse_json` reads back exactly. Digests rest on it, so it must never change."""
    return json.dumps(document, sort_keys=sort_keys, ensure_ascii=ensure_ascii, default=default)


def json_digest(document: Any, sort_keys: bool = False) -> str:
    return hashlib.sha256(json_text(document, sort_keys).encode()).hexdigest()


def json_bytes(document: Any) -> bytes:
    """The form of answers, which any parser reads: compact UTF-8, with null for a number that is not finite. A
    dataclass is written as an object."""
    try:
        text = _COMPACT.encode(document)
    except ValueError:
        text = _COMPACT.encode(json.loads(json_text(document, default=asdict), parse_constant=lambda _: None))
    return text.encode(errors="backslashreplace")  # half a surrogate pair becomes its JSON escape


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
_COMPACT = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, allow_nan=False, separators=(",", ":"), default=asdict
)
