"""Traces the public functions of libraries into graphs, a file for each, at realistic sizes; see docs/data.md."""

import argparse
import json
import random
import resource
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from itertools import islice
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from libraries import SET_ASIDE
from scenes import Array
from subjects import Use, chained, filled, subjects_in, uses_of

from fusecost.graph.dataflow import dataflow_of
from fusecost.readers.graph_json import graph_to_json

PROBED_ELEMENTS = 1500
LARGEST_VALUE = (14, 21.5, 18)  # the least, the most and the likeliest elements of a program's, as powers of two
LEAST_OPS, MOST_OPS, MOST_NODES = 5, 400, 600
DTYPES = ["float32"] * 16 + ["float64"] * 3 + ["bfloat16"]
GRADIENT_SHARE = 0.3
ATTEMPT_SECONDS, MOST_BYTES = 3, 12 << 30


class Manner(NamedTuple):
    dtype: str = "float32"
    is_gradient: bool = False
    is_rearranged: bool = False  # in the way that is usual in its framework


class Found(NamedTuple):
    """A function of arrays alone, which has run."""

    name: str
    use: Use  # of its first call
    manner: Manner
    ops: int
    largest: int
    then: tuple[Use, ...] = ()


class Harvest:
    def __init__(self, framework, rng: random.Random) -> None:
        self._framework, self._rng = framework, rng

    def programs(self, modules: list[str], has_chains: bool) -> Iterator[Found]:
        """Each subject that some guess fits, and between those, chains of the ones so far."""
        rng, found = self._rng, []
        subjects = [subject for module in modules for subject in _subjects_or_none(module)]
        while True:
            for subject in rng.sample(subjects, len(subjects)):
                probed = (self._probed(Found(subject.name, use, self._manner(), 0, 0)) for use in uses_of(subject, rng))
                if (first := next(filter(None, probed), None)) is None:
                    subjects.remove(subject)
                    continue
                found.append(first)
                yield first
                if has_chains and rng.random() < 0.6:
                    yield self._chain(found)
            if not subjects:
                return

    def graph(self, found: Found):
        """Where values grow faster than its input, as over all pairs of points, that is made smaller."""
        wanted = 2 ** self._rng.triangular(*LARGEST_VALUE)
        growth = wanted / max(found.largest, PROBED_ELEMENTS)
        is_steep = found.largest > 30 * PROBED_ELEMENTS
        for elements in (PROBED_ELEMENTS * growth ** (0.5 if is_steep else 1), PROBED_ELEMENTS * growth**0.5):
            function, arrays = self._function(found, round(elements))
            if (probed := _attempt(self._framework.probe, function, arrays, found.manner)) and probed[1] <= 4 * wanted:
                manner = found.manner._replace(is_gradient=self._rng.random() < GRADIENT_SHARE)
                return _attempt(self._framework.graph_of, function, arrays, manner)
        return None

    def _manner(self) -> Manner:
        return Manner(self._rng.choice(DTYPES), is_rearranged=self._rng.random() < 0.35)

    def _chain(self, found: list[Found]) -> Found:
        chain = self._rng.choice(found)
        for _ in range(self._rng.randint(2, 5)):
            use = self._rng.choice(found).use
            longer = chain._replace(name=f"{chain.name}-{use.subject.name}"[:120], then=(*chain.then, use))
            chain = self._probed(longer) or chain
        return chain

    def _probed(self, found: Found) -> Found | None:
        probed = _attempt(self._framework.probe, *self._function(found, PROBED_ELEMENTS), found.manner)
        return found._replace(ops=probed[0], largest=probed[1]) if probed and probed[0] <= MOST_OPS else None

    def _function(self, found: Found, elements: int) -> tuple[Callable, list[Array]]:
        given = found.use.arguments(elements)

        def function(*arrays):
            return found.use.subject.call(*filled(given, iter(arrays)))

        for use in found.then:
            function = chained(function, use, self._framework.first_array)
        return function, [each for each in given if isinstance(each, Array)]


def _subjects_or_none(module: str) -> list:
    try:
        return list(subjects_in(module))
    except Exception as error:  # a library can fail in any way on a release that it was not written for
        print(f"skipped {module}: {error!r}"[:200], file=sys.stderr)
        return []


def _attempt(work: Callable, *arguments):
    """None if it fails, as most guesses do."""
    signal.setitimer(signal.ITIMER_REAL, ATTEMPT_SECONDS, 0.5)  # again and again, since a library may catch it
    try:
        with suppress(Exception):
            return work(*arguments)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _give_up(*_) -> None:
    raise TimeoutError


def write(graph, name: str, folder: Path) -> None:
    """It appears whole, since a collector may be reading the folder."""
    (unfinished := folder / f"{name}.partial").write_text(json.dumps(graph_to_json(replace(graph, name=name))))
    unfinished.replace(folder / f"{name}.json")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("framework", choices=["torch", "jax"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", metavar="FAMILY")
    parser.add_argument("--set-aside", action="store_true", help="the libraries of the replays, and no others")
    parser.add_argument("--most", type=int, default=60, help="programs of a family")
    parser.add_argument("--seconds", type=float, default=30, help="for a family")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    framework = import_module(f"under_{options.framework}")
    options.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGALRM, _give_up)
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    families = [family for family in framework.LIBRARIES if (family in SET_ASIDE) == options.set_aside]
    for family in options.only or families:
        harvest, count, start = Harvest(framework, random.Random(f"{family}{options.seed}")), 0, None
        programs = harvest.programs(framework.LIBRARIES[family].split(), has_chains=family not in SET_ASIDE)
        for found in islice(programs, 20 * options.most):
            start = start or monotonic()  # once the library is imported
            graph = harvest.graph(found) if found.ops >= LEAST_OPS else None
            if graph and LEAST_OPS <= len(dataflow_of(graph).nodes) <= MOST_NODES:
                write(graph, f"{family}.{found.name}.{options.seed}-{count}", options.folder)
                count += 1
            if count >= options.most or monotonic() - start > options.seconds:
                break
        print(f"{family}: {count} programs", flush=True)


if __name__ == "__main__":
    main()
