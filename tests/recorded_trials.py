"""Real trials, recorded once, against which the measured search runs the same way every time.

`python tests/recorded_trials.py MODEL FOLDER GRAPH...` records all that a search of those graphs asks about.
"""

import json
import sys
from contextlib import closing, nullcontext
from itertools import cycle
from pathlib import Path

from helpers import FIXTURES

import fusecost
from fusecost.measure.campaign import key_of
from fusecost.measure.protocol import Answer
from fusecost.measure.recording import Recording
from fusecost.measure.runner import Command, Description, Runner
from fusecost.measure.tuning import racing, search
from fusecost.measure.tuning.confirmed import Confirmed
from fusecost.measure.tuning.measured import Effort, Measured
from fusecost.measure.tuning.prospects import Prospects
from fusecost.measure.tuning.trials import Trials
from fusecost.search.climbing.amend import starting_plan
from fusecost.search.climbing.climber import Climber
from fusecost.training.dataset import family, read_dataset


class Replay:
    """A runner that answers from a data set's pairs. What they lack gets no answer."""

    def __init__(self, folder):
        dataset = read_dataset(folder)
        self._description, self.asked = Description(dataset.target.description), 0
        self.programs = {family(pair.program): pair.program for pair in dataset.pairs()}
        pairs = dataset.pairs() + [pair._replace(before=pair.after, after=pair.before) for pair in dataset.pairs()]
        self._pairs = {(key_of(pair.before.graph), key_of(pair.after.graph)): pair for pair in pairs[::-1]}

    def describe(self):
        return self._description

    def time(self, batch, seconds):
        answers = {}
        for rivals in batch:
            (first, before), *others = ((key, key_of(fusecost.load_graph(graph))) for key, graph in rivals.items())
            self.asked += len(others)
            for key, after in others:
                if pair := self._pairs.get((before, after)):
                    before_us = answers.setdefault(first, Answer(pair.before.time_us)).time_us
                    answers[key] = Answer(before_us * pair.after.time_us / pair.before.time_us)
        return answers

    def close(self):
        pass


def climbed(graph, model, cost, runner, recording=None, name="replayed"):
    """The plan and the cost, after the climb that tuning makes."""
    prospects = Prospects(graph, model, fusecost.Options())
    plan = starting_plan(prospects.task)
    cost = cost(plan, model, Trials(graph, runner, name, recording and recording.add_pairs), Effort(seconds=3600))
    Climber(plan, cost, [prospects.surest, prospects.boldest]).run()
    return plan, cost


class _Trusting:
    """A runner on which a graph with one mark or more is so many times as fast as one with none."""

    def __init__(self, speedup):
        self._speedup = speedup

    def describe(self):
        return Description({"compiler": "made up", "device": "made up", "threads": 1, "codegen": "generic"})

    def time(self, batch, seconds):
        graphs = [pair for rivals in batch for pair in rivals.items()]
        return {key: Answer(1e5 / (self._speedup if graph.get("timed_marks") else 1)) for key, graph in graphs}


def trust_the_model(monkeypatch, speedup=2):
    """Has tuning try only what the model is surest of, on a made-up machine."""

    class Trusting(Climber):
        def _proposed(self):
            return self._hinted(self._hints[0])

    monkeypatch.setattr(search, "Climber", Trusting)
    monkeypatch.setattr(search, "timing_process", lambda *_: nullcontext(_Trusting(speedup)))


def recorded_race(name, is_swapped=False):
    """Stands in for `race`. Both sides really run, but each call takes as long as one did in a recorded race."""
    seconds = json.loads((FIXTURES / "trials" / "races.json").read_text())[name]
    sides = ("fusecost", "stock") if is_swapped else ("stock", "fusecost")

    def replayed(call, times):
        return lambda: call() and next(times)

    def race(stock, ours, *how):
        return racing.race(*map(replayed, (stock, ours), [cycle(seconds[side]) for side in sides]), *how)

    return race


if __name__ == "__main__":
    model, folder = fusecost.load_model(sys.argv[1]), Path(sys.argv[2])
    folder.mkdir(parents=True)
    with closing(Runner(Command.built_in(model.target.compiler, threads=1))) as runner:
        recording = Recording(folder, runner.describe().target)
        for path in map(Path, sys.argv[3:]):
            for cost in (Measured, Confirmed):
                plan, _ = climbed(fusecost.load_graph(path), model, cost, runner, recording, path.stem)
                print(path.stem, cost.__name__, plan.marks)
