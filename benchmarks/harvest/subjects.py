"""Finds what can be called in a module, and chains such calls into longer programs."""

import inspect
import random
import re
from collections.abc import Callable, Iterator
from importlib import import_module
from inspect import Parameter
from typing import NamedTuple

from scenes import SCENES, Array, arguments

MOST_PARAMETERS = 6
_METHODS = ("log_prob", "_evaluate_true", "all_pairs", "forward", "__call__")
_NO_ARITHMETIC = re.compile("load|save|file|print|plot|register|set_|serial|^get$|config|from|test$|^[A-Z_]+$")


class Subject(NamedTuple):
    name: str
    call: Callable
    parameters: list[Parameter]  # those that it needs, in order


class Use(NamedTuple):
    """One guess at how a subject is called, which can be made again at any size."""

    subject: Subject
    scene: int
    is_mixed: bool
    seed: int

    def arguments(self, elements: int) -> list:
        scene = SCENES[self.scene](random.Random(self.seed), elements)
        return arguments(self.subject.parameters, scene, self.is_mixed, random.Random(self.seed))


def subjects_in(module_name: str) -> Iterator[Subject]:
    module, package = import_module(module_name), module_name.partition(".")[0]
    for name, member in sorted(vars(module).items()):
        is_own = str(getattr(member, "__module__", "")).startswith(package)
        if callable(member) and is_own and not name.startswith("_") and not _NO_ARITHMETIC.search(name):
            try:
                subject = _method_of(name, member) if inspect.isclass(member) else _function(name, member)
            except (ValueError, TypeError, StopIteration):  # it has no signature, or none of the methods
                continue
            if 0 < len(subject.parameters) <= MOST_PARAMETERS:
                yield subject


def uses_of(subject: Subject, rng: random.Random) -> Iterator[Use]:
    """Every scene in turn, plain and then mixed."""
    for scene in rng.sample(range(len(SCENES)), len(SCENES)):
        for is_mixed in (False, True, True)[: len(subject.parameters)]:
            yield Use(subject, scene, is_mixed, rng.randrange(2**30))


def filled(given: list, arrays: Iterator) -> list:
    return [next(arrays) if isinstance(each, Array) else each for each in given]


def chained(first: Callable, second: Use, first_array: Callable) -> Callable:
    """The second is given the first's result, and where it takes more arrays, other values of that shape."""

    def both(*arrays):
        value = first_array(first(*arrays))
        others = [each for each in arrays if each.shape == value.shape and each.dtype == value.dtype] or [value * 0.5]
        return second.subject.call(*filled(second.arguments(64), iter([value, *others * MOST_PARAMETERS])))

    return both


def _function(name: str, function: Callable) -> Subject:
    needed = _needed(function)
    return Subject(name, lambda *values: _called(function, needed, values), needed)


def _method_of(name: str, kind: type) -> Subject:
    method = next(each for each in _METHODS if any(each in vars(base) for base in kind.__mro__))
    for_it, for_method = _needed(kind), _needed(getattr(kind, method))[1:]

    def call(*values):
        made = _called(kind, for_it, values)
        return _called(getattr(made, method), for_method, values[len(for_it) :])

    return Subject(name, call, for_it + for_method)


def _needed(function: Callable) -> list[Parameter]:
    parameters = inspect.signature(function).parameters.values()
    gathering = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    return [each for each in parameters if each.default is Parameter.empty and each.kind not in gathering]


def _called(function: Callable, parameters: list[Parameter], values) -> object:
    by_name = {each.name: value for each, value in zip(parameters, values) if each.kind is Parameter.KEYWORD_ONLY}
    return function(*values[: len(parameters) - len(by_name)], **by_name)
