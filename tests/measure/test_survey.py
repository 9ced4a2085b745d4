import json
from collections import Counter
from dataclasses import replace
from math import inf, prod

import pytest
from helpers import EXAMPLE, graph, node

import fusecost
from fusecost.cli.main import main
from fusecost.measure.protocol import Answer
from fusecost.measure.runner import Description
from fusecost.measure.survey import Extent, survey_programs
from fusecost.training.dataset import family, read_dataset

MODEL = fusecost.load_model("inductor-cpu")


class Machine:
    """A mark on a sine halves a kernel's time, and any other adds a tenth."""

    def describe(self):
        return Description({"compiler": "made up", "device": "made up", "threads": 1, "codegen": "cpp"})

    def time(self, batch, seconds):
        return {key: Answer(self._time_us(part)) for rivals in batch for key, part in rivals.items()}

    def _time_us(self, part):
        ops = {each["outputs"][0]: each["op"] for each in part["nodes"]}
        return 5000 * prod(0.5 if "sin" in ops[name] else 1.1 for name in part.get("timed_marks", ()))


def chain(name, length, size=1 << 18):
    ops = ["sin" if at == 2 else "cos" for at in range(length)]
    nodes = [node(f"n{at}", f"aten.{op}.default", f"n{at - 1}" if at else "x") for at, op in enumerate(ops)]
    return replace(graph({"x": [size]}, *nodes), name=f"{name}.json")


def surveyed(graphs, folder, most, labels=inf):
    return survey_programs(graphs, MODEL, [Machine()], folder, Extent(inf, most, labels))[0]


def test_a_thorough_survey_times_every_change_follows_the_winner_and_times_that_again(tmp_path):
    surveyed([chain("a", 6)], tmp_path, most=16)
    pairs = read_dataset(tmp_path).pairs()
    first = Counter(pair.edits for pair in pairs if not pair.before.group.marks and len(pair.edits) == 1)
    assert {edits[0] for edits in first} == {("cut", f"n{at}") for at in range(5)}
    assert first[("cut", "n2"),] > 1
    assert any(("n2", "cut") in pair.before.group.marks for pair in pairs)
    assert {family(pair.program) for pair in pairs} == {"a"}


def test_a_brief_survey_takes_a_sample(tmp_path):
    assert 4 <= surveyed([chain("a", 30)], tmp_path, most=4) < 29  # the cuts that there are


def test_a_later_run_goes_on_and_times_nothing_twice(tmp_path):
    graphs = [chain("a", 6), chain("b", 7)]
    count = surveyed(graphs, tmp_path, most=8, labels=1)
    assert {family(pair.program) for pair in read_dataset(tmp_path).pairs()} == {"a"}
    count += surveyed(graphs, tmp_path, most=8)
    assert surveyed(graphs, tmp_path, most=8) == 0
    assert len(read_dataset(tmp_path).pairs()) == count


def test_a_later_run_adds_what_its_model_would_make(tmp_path):
    nodes = (
        node("f", "aten.erf.default", "b"),
        node("y", "aten.mul.Tensor", "x", "f"),
        node("z", "aten.sin.default", "y"),
    )
    program = graph({"x": [2048, 256], "b": [256]}, *nodes)
    surveyed([program], tmp_path, most=8)
    kept = [pair.to_json() for pair in read_dataset(tmp_path).pairs() if pair.edits == (("cut", "y"),)]
    (tmp_path / "pairs.jsonl.gz").unlink()
    (tmp_path / "pairs.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in kept))
    assert surveyed([program], tmp_path, most=8) >= 1
    assert (("cut", "f"),) in {pair.edits for pair in read_dataset(tmp_path).pairs()}


def test_failures_are_told_and_leave_the_program_for_a_later_run(tmp_path):
    broken = Machine()
    broken.time = lambda batch, seconds: {key: Answer(failed="no compiler") for rivals in batch for key in rivals}
    count, failures = survey_programs([chain("a", 4)], MODEL, [broken], tmp_path, Extent(inf, 8, inf))
    assert (count, list(failures)) == (0, ["no compiler"])
    assert surveyed([chain("a", 4)], tmp_path, most=8) > 0


def test_a_kernel_too_fast_to_matter_is_not_timed(tmp_path):
    assert surveyed([chain("a", 4, size=8)], tmp_path, most=8) == 0
    assert surveyed([chain("a", 4)], tmp_path, most=8) > 0


@pytest.mark.parametrize(
    ("more", "cause"), [(["--runner", "true"], "drop --changes"), (["--model", "xla-cpu"], "is for xla code")]
)
def test_a_survey_that_cannot_be_made_says_why(tmp_path, capsys, more, cause):
    pytest.importorskip("torch")
    assert main(["profile", str(EXAMPLE), "-o", str(tmp_path), "--changes", "4", *more]) == 2
    assert cause in capsys.readouterr().err
