"""Decides whether a model is fit to use, and says why; docs/training.md has the rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import exp, expm1, log
from typing import Any, Literal, NamedTuple

import numpy as np

from fusecost.support.prose import counted, listed
from fusecost.training import comparing
from fusecost.training.comparing import Figure, Guesses, Measured
from fusecost.training.samples import Mask

# All of these are choices, not measurements.
_MOST_ERROR, _MOST_IF_DECIDING_WELL = log(1.6), log(2)
_MIN_OF_EACH = 5  # decisions that help and that hurt, for an accuracy below chance to condemn a model
_PLAIN = log(1.5)  # a loss that needs no interval
_ERROR_MARGIN, _TIME_MARGIN, _ACCURACY_MARGIN = 0.02, 0.01, 0.02  # smaller differences do not matter, however sure

Status = Literal["fit", "unproven", "unfit", "worse"]


@dataclass(frozen=True)
class Verdict:
    status: Status
    sentences: list[str]
    warnings: list[str] = field(default_factory=list)  # of the data, which may make the verdict wrong
    figures: dict[str, Any] = field(default_factory=dict)

    @property
    def is_worse(self) -> bool:
        return self.status == "worse"

    @property
    def is_fit(self) -> bool:
        """Whether nothing speaks against it. The data may still be too few to speak for it."""
        return self.status in ("fit", "unproven")

    def to_json(self) -> dict[str, Any]:
        flags = {"status": self.status, "is_fit": self.is_fit, "is_worse": self.is_worse}
        return flags | {"sentences": self.sentences, "warnings": self.warnings} | self.figures


class Trial(NamedTuple):
    """A model's predictions beside the measurements."""

    times: Measured
    speedups: Measured
    by_default: Mask  # the decisions that the compiler takes: every merge, and no change to its own plan
    guesses: Guesses

    def select(self, times: Mask, speedups: Mask) -> "Trial":
        guesses = Guesses(self.guesses.times[times], self.guesses.speedups[speedups])
        return Trial(self.times.select(times), self.speedups.select(speedups), self.by_default[speedups], guesses)


class Rival(NamedTuple):
    """The live model, on the cases that the two can be compared by."""

    name: str
    digest: str
    trial: Trial  # of the model that is judged
    guesses: Guesses


class _Finding(NamedTuple):
    sentences: list[str]
    faults: list[str]
    figures: dict[str, Any]
    is_proof: bool = False


def assess(trial: Trial, rival: Rival | None, warnings: Sequence[str]) -> Verdict:
    default = _against_default(trial)
    times = _of_times(trial, _MOST_IF_DECIDING_WELL if default.is_proof else _MOST_ERROR)
    live = _against_live(rival) if rival else _Finding([], [], {"against_live": None})
    status: Status
    if live.faults:
        status, headline = "worse", f"The model is worse than the live one: {listed(live.faults)}."
    elif faults := times.faults + default.faults:
        status, headline = "unfit", f"The model is not fit to use: {listed(faults)}."
    elif default.is_proof:
        status, headline = "fit", "The model is fit to use: it decides better than the compiler's default."
    else:
        status = "unproven"
        headline = "Nothing speaks against the model, but these timings do not show that it beats the default."
    sentences = [headline, *times.sentences, *default.sentences, *live.sentences]
    sentences.append(f"Ranges are {comparing.LEVEL:.0%} intervals, from a bootstrap by {trial.times.unit}.")
    figures = {"resampled": trial.times.unit} | times.figures | default.figures | live.figures
    return Verdict(status, sentences, list(warnings), figures)


def _of_times(trial: Trial, most_error: float) -> _Finding:
    errors = comparing.log_errors(trial.times, trial.guesses.times)
    error, bias = trial.times.mean(np.abs(errors)), trial.times.mean(errors)
    figures = {"error_factor": _to_json(error, exp), "bias": _to_json(bias, expm1)}
    if error is None or bias is None:
        return _Finding(["There are no timings to judge its times by."], [], figures)
    sentence = (
        f"On {counted(len(errors), 'timing')}, its times are off by a mean factor of {_shown(error, _factor)}, "
        f"with a bias of {_shown(bias, _percent)}."
    )
    return _Finding([sentence], ["its times are far off"] if error.value > most_error else [], figures)


def _against_default(trial: Trial) -> _Finding:
    speedups, taken = trial.speedups, trial.guesses.speedups > 1
    lost = comparing.time_lost(speedups, taken, trial.by_default)
    # To take every decision, like taking none, has a balanced accuracy of one half.
    gain = comparing.accuracy_gain(speedups, taken, np.ones_like(taken))
    figures = {"against_default": lost and {"time": _to_json(lost, expm1), "balanced_accuracy": _to_json(gain)}}
    if lost is None:
        return _Finding(["No merge or change was timed both ways, so its decisions are not judged."], [], figures)
    sentence = f"On {counted(len(taken), 'decision')}, its choices change the time by {_shown(lost, _percent)}"
    sentence += " from the compiler's default"
    if gain:
        sentence += f", and its balanced accuracy is {_shown(gain, lambda more: f'{0.5 + more:.0%}')} against 50%"
    faults = ["its choices are slower than the compiler's default"] if _is_loss(lost, _TIME_MARGIN) else []
    if gain and gain.value < 0 and min(each.sum() for each in comparing.clear_cases(speedups)) >= _MIN_OF_EACH:
        faults.append("it decides worse than a coin")
    is_proof = _is_clear(_negated(lost), 0) or (_is_clear(gain, _ACCURACY_MARGIN) and lost.value <= 0)
    return _Finding([f"{sentence}."], faults, figures, is_proof)


def _against_live(rival: Rival) -> _Finding:
    times, speedups, _, guesses = rival.trial
    ours, theirs = (np.abs(comparing.log_errors(times, each.times)) for each in (guesses, rival.guesses))
    choices = guesses.speedups > 1, rival.guesses.speedups > 1
    error, lost = times.mean(ours - theirs), comparing.time_lost(speedups, *choices)
    gain = comparing.accuracy_gain(speedups, *choices)
    differences = {"error_factor": _to_json(error, expm1), "time": _to_json(lost, expm1)}
    model = {"name": rival.name, "digest": rival.digest}
    figures = {"against_live": {"model": model, **differences, "balanced_accuracy": _to_json(gain)}}
    if error is None:
        return _Finding(
            ["It is not compared with the live model, which was trained on all these kernels."], [], figures
        )
    parts = [f"its factor of error differs by {_shown(error, _percent)}"]
    parts += [f"the time of its choices by {_shown(lost, _percent)}"] if lost else []
    parts += [f"its balanced accuracy by {_shown(gain, lambda more: f'{100 * more:+.1f}')} points"] if gain else []
    faults = ["its times are further off"] if _is_loss(error, _ERROR_MARGIN) else []
    if _is_loss(lost, _TIME_MARGIN) or _is_clear(_negated(gain), _ACCURACY_MARGIN):
        faults.append("it decides worse")
    beside = f"Beside the live model {rival.name} ({rival.digest[:12]}), on {counted(len(ours), 'timing')}"
    return _Finding([f"{beside}, {listed(parts)}."], faults, figures)


def _is_clear(figure: Figure | None, margin: float) -> bool:
    return figure is not None and figure.value > margin and figure.low is not None and figure.low > 0


def _is_loss(figure: Figure | None, margin: float) -> bool:
    return figure is not None and (figure.value > _PLAIN or _is_clear(figure, margin))


def _negated(figure: Figure | None) -> Figure | None:
    if figure is None or figure.low is None or figure.high is None:
        return figure and Figure(-figure.value)
    return Figure(-figure.value, -figure.high, -figure.low)


def _factor(in_logs: float) -> str:
    return f"{exp(in_logs):,.2f}"


def _percent(in_logs: float) -> str:
    return f"{expm1(in_logs):+,.1%}"


def _shown(figure: Figure, text: Callable[[float], str]) -> str:
    if figure.low is None or figure.high is None:
        return f"{text(figure.value)} (too few cases for a range)"
    return f"{text(figure.value)} ({text(figure.low)} to {text(figure.high)})"


def _to_json(figure: Figure | None, scale: Callable[[float], float] = float) -> dict[str, float | None] | None:
    if figure is None:
        return None
    return {key: None if number is None else round(scale(number), 4) for key, number in figure._asdict().items()}
