"""Refuses the content of a model file that no training can have given, or that we would predict wrongly from.

A digest shows only that a file is as it was written. Keys that are not named here may hold anything.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from fusecost.features import schema
from fusecost.support.errors import InputError, show

# These are far beyond any fit, and keep every time and interval finite and above zero.
_LEAST_CALL_US, _MOST_PRICE_US = 1e-15, 1e12
_MOST_OVERLAP = 8
_MOST_LOG = 100
_MOST_SCALINGS = 32

_ALWAYS_PRICED = ("calls", "kernels", "bytes.read", "bytes.written")


class _Kind(NamedTuple):
    description: str
    fits: Callable[[Any], bool]


def _number(least: float, most: float) -> _Kind:
    return _Kind(f"a number from {least:g} to {most:g}", lambda x: type(x) in (int, float) and least <= x <= most)


def _list_of(item: _Kind) -> _Kind:
    return _Kind(f"a list, each item {item.description}", lambda x: type(x) is list and all(map(item.fits, x)))


def _or_null(kind: _Kind) -> _Kind:
    return _Kind(f"{kind.description}, or null", lambda x: x is None or kind.fits(x))


_TEXT = _Kind("a string", lambda x: type(x) is str)
_OBJECT = _Kind("an object", lambda x: type(x) is dict)
_COUNT = _Kind("a whole number from 1 up", lambda x: type(x) is int and x >= 1)
_LOG, _BELOW, _ABOVE = _number(-_MOST_LOG, _MOST_LOG), _number(-_MOST_LOG, 0), _number(0, _MOST_LOG)
_INTERVAL = _Kind(
    f"two numbers, from -{_MOST_LOG} to 0 and from 0 to {_MOST_LOG}",
    lambda x: type(x) is list and len(x) == 2 and _BELOW.fits(x[0]) and _ABOVE.fits(x[1]),
)

_MODEL = {
    "name": _Kind("a string that is not empty", lambda x: type(x) is str and x != ""),
    "lightgbm": _TEXT,
    **dict.fromkeys(("target", "data", "scores", "calibration", "analytical"), _OBJECT),
}
_DATA = {"digest": _TEXT, "timings": _COUNT, "families": _list_of(_TEXT), "split": _TEXT, "ops": _list_of(_TEXT)}
_SCALING = {"terms": _list_of(_TEXT), "weights": _OBJECT, "shared": _Kind("true or false", lambda x: type(x) is bool)}
_CALIBRATION = {
    "log_times": _list_of(_LOG),
    "lower": _list_of(_BELOW),
    "upper": _list_of(_ABOVE),
    "gain_slope": _number(1e-4, 1e9),
    "gain_power": _number(1e-4, 100),
}


def check_content(content: dict[str, Any]) -> None:
    _check_keys(content, "", _MODEL, {"reach": _or_null(_OBJECT)})
    _check_keys(content["data"], "data.", _DATA, {"max_nodes": _COUNT, "base": _TEXT, "devices": _list_of(_OBJECT)})
    _check_values(content["scores"], "scores.", _or_null(_number(-1, 1e300)))
    _check_values(content.get("reach") or {}, "reach.", _number(0, 1e300))
    _check_prices(content["analytical"])
    _check_scalings(content["analytical"].get("paces", []))
    _check_calibration(content["calibration"])


def _check_keys(
    entry: dict[str, Any], path: str, required: Mapping[str, _Kind], optional: Mapping[str, _Kind] | None = None
) -> None:
    for key, kind in {**required, **(optional or {})}.items():
        if key in entry:
            _check(entry[key], path + key, kind)
        elif key in required:
            raise InputError(f"it has no {path}{key}")


def _check_values(entry: dict[str, Any], path: str, kind: _Kind) -> None:
    for key, value in entry.items():
        _check(value, path + key, kind)


def _check(value: Any, path: str, kind: _Kind) -> None:
    if not kind.fits(value):
        raise InputError(f"{show(path)} must be {kind.description}, not {show(value)}")


def _check_prices(analytical: dict[str, Any]) -> None:
    _check_keys(analytical, "analytical.", {"prices": _OBJECT, "overlap": _number(1, _MOST_OVERLAP)})
    prices, price = analytical["prices"], _number(0, _MOST_PRICE_US)
    _check_values(prices, "analytical.prices.", price)
    _check_keys(prices, "analytical.prices.", dict.fromkeys(_ALWAYS_PRICED, price))
    # Every row has a call, and some have nothing else.
    _check(prices["calls"], "analytical.prices.calls", _number(_LEAST_CALL_US, _MOST_PRICE_US))
    if not any(amount for term, amount in prices.items() if term not in schema.OVERHEAD_TERMS):
        raise InputError("its prices make all memory traffic and all work free")


def _check_scalings(scalings: Any) -> None:
    _check(scalings, "analytical.paces", _list_of(_OBJECT))
    if len(scalings) > _MOST_SCALINGS:
        raise InputError(f"it has {len(scalings)} scalings, and this release reads up to {_MOST_SCALINGS}")
    for scaling in scalings:
        _check_keys(scaling, "analytical.paces.", _SCALING)
        _check_values(scaling["weights"], "analytical.paces.weights.", _number(1e-12, 1e12))


def _check_calibration(calibration: dict[str, Any]) -> None:
    _check_keys(calibration, "calibration.", _CALIBRATION, dict.fromkeys(("library", "widening"), _or_null(_INTERVAL)))
    if not 0 < len(calibration["log_times"]) == len(calibration["lower"]) == len(calibration["upper"]):
        raise InputError("calibration.log_times, lower and upper do not fit each other")
    if calibration["log_times"] != sorted(calibration["log_times"]):
        raise InputError("calibration.log_times must be in rising order")
