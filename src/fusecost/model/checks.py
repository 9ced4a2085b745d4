"""Refuses the content of a model file that no training can have given, or that we would predict wrongly from.

A digest shows only that a file is as it was written. Keys that are not named here may hold anything.
"""

import base64
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from fusecost.features import schema
from fusecost.support.errors import InputError, show

# These are far beyond any fit, and keep every time and interval finite and above zero.
_LEAST_CALL_US, _MOST_PRICE_US = 1e-15, 1e12
_MOST_OVERLAP = 8
_MOST_LOG = 100
_MOST_SCALINGS = 32


class _Kind(NamedTuple):
    description: str
    fits: Callable[[Any], bool]
    required: Mapping[str, "_Kind"] = {}  # these two of an object
    optional: Mapping[str, "_Kind"] = {}
    others: "_Kind | None" = None  # the rest of an object's values, or a list's items


def _number(least: float, most: float) -> _Kind:
    return _Kind(f"a number from {least:g} to {most:g}", lambda x: type(x) in (int, float) and least <= x <= most)


def _list_of(item: _Kind) -> _Kind:
    return _Kind(f"a list, each item {item.description}", lambda x: type(x) is list, others=item)


def _or_null(kind: _Kind) -> _Kind:
    return kind._replace(description=f"{kind.description}, or null", fits=lambda x: x is None or kind.fits(x))


def _are_fingerprints(text: Any) -> bool:
    try:
        return len(base64.b64decode(text, validate=True)) % 4 == 0
    except (TypeError, ValueError):
        return False


_object = partial(_Kind, "an object", lambda x: type(x) is dict)
_TEXT = _Kind("a string", lambda x: type(x) is str)
_FLAG = _Kind("true or false", lambda x: type(x) is bool)
_COUNT = _Kind("a whole number from 1 up", lambda x: type(x) is int and x >= 1)
_PRICE = _number(0, _MOST_PRICE_US)
_BELOW, _ABOVE = _number(-_MOST_LOG, 0), _number(0, _MOST_LOG)
_INTERVAL = _Kind(
    f"two numbers, from -{_MOST_LOG} to 0 and from 0 to {_MOST_LOG}",
    lambda x: type(x) is list and len(x) == 2 and _BELOW.fits(x[0]) and _ABOVE.fits(x[1]),
)
_CALL = _number(_LEAST_CALL_US, _MOST_PRICE_US)  # every row has a call, and some have nothing else
_PRICES = _object({"calls": _CALL, "kernels": _PRICE, "bytes.read": _PRICE, "bytes.written": _PRICE}, others=_PRICE)
_SCALING = _object({"terms": _list_of(_TEXT), "weights": _object(others=_number(1e-12, 1e12)), "shared": _FLAG})
_SLOPE, _POWER = _number(1e-4, 1e9), _number(1e-4, 100)
_KERNELS = _Kind("fingerprints of 4 bytes each, in Base64", _are_fingerprints)
_MODEL = _object(
    required={
        "name": _Kind("a string that is not empty", lambda x: type(x) is str and x != ""),
        "lightgbm": _TEXT,
        "target": _object(),
        "data": _object(
            {"digest": _TEXT, "timings": _COUNT, "families": _list_of(_TEXT), "split": _TEXT, "ops": _list_of(_TEXT)},
            {
                "max_nodes": _COUNT,
                "base": _TEXT,
                "devices": _list_of(_object()),
                "kernels": _KERNELS,
                "terms": _list_of(_TEXT),
                "parent": _object(
                    {"name": _TEXT, "kernels": _KERNELS, "families": _list_of(_TEXT)}, {"timings": _COUNT}
                ),
            },
        ),
        "scores": _object(others=_or_null(_number(-1, 1e300))),
        "analytical": _object({"prices": _PRICES, "overlap": _number(1, _MOST_OVERLAP)}, {"paces": _list_of(_SCALING)}),
        "calibration": _object(
            required={
                "log_times": _list_of(_number(-_MOST_LOG, _MOST_LOG)),
                "lower": _list_of(_BELOW),
                "upper": _list_of(_ABOVE),
                "gain_slope": _SLOPE,
                "gain_power": _POWER,
            },
            optional={"library": _or_null(_INTERVAL), "widening": _or_null(_INTERVAL)},
        ),
    },
    optional={
        "reach": _or_null(_object(others=_number(0, 1e300))),
        "odds": _object({"slope": _SLOPE, "power": _POWER, "lightgbm": _TEXT}),
    },
)


def check_content(content: dict[str, Any]) -> None:
    _check(content, (), _MODEL)
    analytical, calibration = content["analytical"], content["calibration"]
    if not any(price for term, price in analytical["prices"].items() if term not in schema.OVERHEAD_TERMS):
        raise InputError("its prices make all memory traffic and all work free")
    if (count := len(analytical.get("paces", ()))) > _MOST_SCALINGS:
        raise InputError(f"it has {count} scalings, and this release reads up to {_MOST_SCALINGS}")
    if not 0 < len(calibration["log_times"]) == len(calibration["lower"]) == len(calibration["upper"]):
        raise InputError("calibration.log_times, lower and upper do not fit each other")
    if calibration["log_times"] != sorted(calibration["log_times"]):
        raise InputError("calibration.log_times must be in rising order")


def _check(value: Any, path: tuple[str, ...], kind: _Kind) -> None:
    if not kind.fits(value):
        raise InputError(f"{show('.'.join(path))} must be {kind.description}, not {show(value)}")
    if missing := [key for key in kind.required if key not in value]:
        raise InputError(f"it has no {'.'.join([*path, missing[0]])}")
    parts = {str(at): item for at, item in enumerate(value)} if type(value) is list else value
    for key, part in parts.items() if type(parts) is dict else ():
        if its_kind := kind.required.get(key) or kind.optional.get(key) or kind.others:
            _check(part, (*path, key), its_kind)
