"""Measures a model, and three baselines, against a data set."""

from collections.abc import Container, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from fusecost.model.analytical import Vector
from fusecost.model.baselines import AnalyticalOnly, FuseEverything, FuseNothing
from fusecost.model.cost_model import CostModel
from fusecost.model.scorer import Scorer
from fusecost.search.cache import EstimateCache
from fusecost.support.errors import InputError, show
from fusecost.support.prose import quoted
from fusecost.training import metrics
from fusecost.training.comparing import Guesses, Measured
from fusecost.training.dataset import Dataset, Region, Timing, family
from fusecost.training.fitness import Rival, Trial, Verdict, assess
from fusecost.training.noise import noise_warnings
from fusecost.training.overlap import overlap_warnings
from fusecost.training.profiles import Profiled
from fusecost.training.recorded import recorded_programs
from fusecost.training.regions import optimum_us, planned_us, splits
from fusecost.training.replay import Replay
from fusecost.training.samples import by_graph, list_families, matching, samples_of

MEASURES = ("mape", "tau", "balanced_accuracy", "over_optimum", "slower", "coverage")


class Cases(NamedTuple):
    """What scorers are judged on."""

    timings: Sequence[Timing]
    merges: Sequence[Sequence[Timing]]  # the parts, and then the whole; or a pair's sides
    regions: Sequence[tuple[Region, float]]  # with the measured time of the best partition

    @classmethod
    def of(cls, dataset: Dataset | Profiled, timings: Sequence[Timing], families: Container[str]) -> "Cases":
        regions = [region for region in dataset.regions() if family(region.graph) in families]
        merges: list[Sequence[Timing]] = list(dataset.merges())
        if isinstance(dataset, Dataset) and dataset.is_collected:  # its fused kernels may have more than two parts
            merges += Profiled(dataset.target, dataset.timings(), [], []).merges()
        merges = [merge for merge in merges if merge[-1].family in families]
        merges += [(pair.before, pair.after) for pair in dataset.pairs() if pair.after.family in families]
        merges += [merge for region in regions for merge in splits(region)]
        return cls(
            timings, merges, [(region, optimum_us(region)) for region in regions if region.whole in region.times]
        )

    def measure(self, scorer: Scorer, gives_times: bool = True) -> dict[str, float | None]:
        found = _judge_times(scorer, self.timings) if gives_times else {}
        found["balanced_accuracy"] = metrics.balanced_accuracy(*merge_speedups(scorer, self.merges))
        found |= _judge_plans(scorer, self.regions)
        return {name: found.get(name) for name in MEASURES}


def evaluate(
    dataset: Dataset | Profiled,
    models: Sequence[CostModel],
    families: Sequence[str] = (),
    live: CostModel | None = None,
) -> tuple[Cases, list[dict[str, Any]]]:
    """Each model's report. All are judged on the same timings, so what is left out for one is left out for all."""
    if not models:
        raise InputError("no model was given")
    cases, chosen, absent = chosen_cases(dataset, [*models, live] if live else models, families)
    verdicts = [verdict_on(dataset, cases, model, live) for model in models]
    models = [model.for_timings_of(dataset.target) for model in models]
    return cases, [_report(dataset, cases, *each, chosen, absent) for each in zip(models, verdicts)]


def chosen_cases(
    dataset: Dataset | Profiled, models: Sequence[CostModel], families: Sequence[str] = ()
) -> tuple[Cases, set[str], list[str]]:
    """With the families that they are of, and the names that match none."""
    present = {timing.family for timing in dataset.timings()}
    chosen, absent = matching(families, present) if families else (present, [])
    if not chosen:
        raise InputError(f"no timings of {quoted(families)}; the families are {list_families(present)}")
    models = [model.for_timings_of(dataset.target) for model in models]
    return Cases.of(dataset, _timings_to_judge(dataset.timings(), models, chosen), chosen), chosen, absent


def verdict_on(dataset: Dataset | Profiled, cases: Cases, model: CostModel, live: CostModel | None) -> Verdict:
    model, live = model.for_timings_of(dataset.target), live and live.for_timings_of(dataset.target)
    among = set(cases.timings)
    pairs = [pair for pair in dataset.pairs() if pair.before in among and pair.after in among]
    samples = samples_of(cases.timings, model.target, pairs)
    # A plain table lists no merges, though it may hold the times of two groups and of their union.
    merges = cases.merges or [[cases.timings[row] for row in rows] for rows in samples.merges.tolist()]
    wholes = samples_of([merge[-1] for merge in merges], model.target)
    changes = {(pair.before, pair.after) for pair in dataset.pairs()}

    def guesses(scorer: Scorer) -> Guesses:
        return Guesses(predicted_table(scorer, cases.timings)[:, 1], merge_speedups(scorer, merges)[1])

    speedups = np.array([sum(part.time_us for part in parts) / whole.time_us for *parts, whole in merges])
    trial = Trial(
        Measured(samples.times, samples.families, samples.kernels()),
        Measured(speedups, wholes.families, wholes.kernels()),
        np.array([tuple(merge) not in changes for merge in merges], np.bool_),
        guesses(model),
    )
    warnings = [*overlap_warnings(model, samples), *noise_warnings(samples, pairs)]
    if live is None:
        return assess(trial, None, warnings)
    if live.info.digest != model.info.digest:
        warnings += overlap_warnings(live, samples_of(cases.timings, live.target), "the live model")
    return assess(trial, Rival(live.info.name, live.info.digest, trial, guesses(live)), warnings)


def representative(models: Sequence[CostModel]) -> CostModel | None:
    """One whose compiler is that of them all, which timings that do not tell theirs are then taken to be of."""
    return models[0] if len({model.target.compiler.name for model in models}) == 1 else None


def _timings_to_judge(everything: list[Timing], models: Sequence[CostModel], chosen: set[str]) -> list[Timing]:
    """Kernels of families that a model has not seen are left out if they were in its training too."""
    present = {timing.family for timing in everything}
    is_kept = np.array([timing.family in chosen for timing in everything], np.bool_)
    for model in models:
        trained_on = model.data["families"]
        if not chosen.issubset(trained_on) and not present.isdisjoint(trained_on):
            samples = samples_of(everything, model.target)
            seen = samples.in_families(trained_on)
            is_kept &= seen | samples.unseen(seen)
    # Families that are all copies of trained ones are judged as they are, with a warning.
    return list(compress(everything, is_kept)) or [timing for timing in everything if timing.family in chosen]


def _report(
    dataset: Dataset | Profiled, cases: Cases, model: CostModel, verdict: Verdict, chosen: set[str], absent: list[str]
) -> dict[str, Any]:
    warnings = [f"there are no timings of {show(name)}" for name in absent]
    warnings += filter(None, [model.info.device_warning])
    warnings += verdict.warnings
    info = model.info
    return {
        "model": {"name": info.name, "digest": info.digest},
        "device": info.device,
        **cases.measure(model),
        "verdict": verdict.to_json(),
        "baselines": {
            "analytical": cases.measure(AnalyticalOnly(info, model)) | {"coverage": None},
            "fuse_everything": cases.measure(FuseEverything(info), gives_times=False),
            "fuse_nothing": cases.measure(FuseNothing(info), gives_times=False),
        },
        "replay": _replayed(dataset, model, chosen),
        "counts": {"timings": len(cases.timings), "merges": len(cases.merges), "regions": len(cases.regions)},
        "warnings": warnings + (dataset.warnings if isinstance(dataset, Profiled) else []),
        **(dataset.report() if isinstance(dataset, Profiled) else {"dropped": dataset.dropped}),
    }


def _replayed(dataset: Dataset | Profiled, model: CostModel, families: set[str]) -> dict[str, Any] | None:
    """None unless it has changes to whole programs, of the model's compiler."""
    if dataset.target.compiler.name != model.target.compiler.name:
        return None
    replay = Replay(recorded_programs(pair for pair in dataset.pairs() if pair.after.family in families), model)
    if not replay.programs:
        return None
    searches = {
        "model": replay.outcomes(model),
        "analytical": replay.outcomes(AnalyticalOnly(model.info, model)),
        "timings": replay.by_timings,
    }
    scores = {name: replay.scores(outcomes) for name, outcomes in searches.items()}
    return {"programs": len(replay.programs), "noise": replay.noise(), "searches": scores}


def predicted_table(scorer: Scorer, timings: Sequence[Timing]) -> Vector:
    """Columns: measured, predicted, low, high."""
    table = np.empty((len(timings), 4))
    for graph, indices in by_graph(timings).items():
        estimates = EstimateCache(graph, scorer).estimate([timings[index].group for index in indices])
        table[indices] = [(timings[index].time_us, *estimate[:3]) for index, estimate in zip(indices, estimates)]
    return table


def _judge_times(scorer: Scorer, timings: Sequence[Timing]) -> dict[str, float | None]:
    measured, predicted, low, high = predicted_table(scorer, timings).T
    return {
        "mape": metrics.mape(measured, predicted),
        "tau": metrics.tau(measured, predicted),
        "coverage": metrics.coverage(measured, low, high),
    }


def merge_speedups(scorer: Scorer, merges: Sequence[Sequence[Timing]]) -> list[Vector]:
    """Measured, and predicted."""
    measured, predicted = predicted_table(scorer, [timing for merge in merges for timing in merge]).T[:2]
    ends = np.cumsum([len(merge) for merge in merges], dtype=np.intp)
    starts = ends - np.array([len(merge) for merge in merges], np.intp)
    return [np.add.reduceat(times, starts) / times[ends - 1] - 1 for times in (measured, predicted)]


def _judge_plans(scorer: Scorer, regions: Sequence[tuple[Region, float]]) -> dict[str, float | None]:
    over_optimum, slower = [], []
    for region, optimum in regions:
        time_us = planned_us(region, scorer)
        over_optimum.append(time_us / optimum)
        slower.append(time_us > metrics.CLEAR_FACTOR * region.times[region.whole])
    return {"over_optimum": metrics.geometric_mean(over_optimum), "slower": float(np.mean(slower)) if slower else None}
