"""Rules for compilers that build an op in one context and not in another."""

import itertools
import json
import random
import re
from dataclasses import replace

import pytest
from helpers import FIXTURES, ROOT, document, node
from made_up_runner import MadeUpRunner

import fusecost
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.subgraph import extract
from fusecost.measure.campaign import Limits, profile
from fusecost.measure.choosing.by_committee import ByCommittee
from fusecost.measure.protocol import Answer
from fusecost.pandas import read_dataset
from fusecost.readers.graph_json import graph_to_json
from fusecost.search.legality.facts import Facts, Topic, parse_fact
from fusecost.search.legality.makeup import Makeup
from fusecost.search.legality.rule_files import as_toml, rules_from_settings
from fusecost.sklearn import Featurizer, Regressor
from fusecost.training.dataset import Refused, Timing
from fusecost.training.learned_rules import learn_rules

PICKY = {}
exec((ROOT / "tests" / "outside" / "picky_runner.py").read_text(), PICKY)
GELU = "Div Erf Add Gate Mul"


def chain(ops, channels=8, side=8, dtype="float32", kernel=1):
    """A Gate multiplies by what a GELU began with, and a Skip adds another input."""
    tensors = {"n0": [1, channels, side, side], "skip": [1, channels, side, side]}
    for name, shape in {"w": [channels, channels, kernel, kernel], "c": [1, channels, 1, 1]}.items():
        tensors[name] = {"shape": shape, "dtype": dtype, "constant": True}
    nodes = []
    for at, op in enumerate(ops.split()):
        second = {"Conv": "w", "Gate": f"n{at - 3}", "Skip": "skip"} | dict.fromkeys(("Add", "Sum", "Mul", "Div"), "c")
        attrs = {"kernel_shape": [kernel] * 2, "pads": [kernel // 2] * 4} if op == "Conv" else {}
        spelling = {"Gate": "Mul", "Skip": "Add"}.get(op, op)
        nodes.append(node(f"n{at + 1}", spelling, f"n{at}", *filter(None, [second.get(op)]), **attrs))
    return fusecost.load_graph(document(tensors, *nodes, dtype=dtype))


def whole(graph):
    return Group(tuple(range(len(graph.nodes))))


def learned(built, refused, earlier=()):
    timings = [Timing(graph, whole(graph), 10.0) for graph in built]
    return learn_rules(timings, [Refused(graph, whole(graph), "no") for graph in refused], earlier)


def allows(settings, graph):
    return rules_from_settings(settings)(graph, graph.nodes) is None


CHAINS = [
    " ".join((*head, *tail))
    for head in ((), ("Conv",))
    for length in (1, 2, 3)
    for tail in itertools.product(("Add", "Mul", "Relu", "Skip"), repeat=length)
    if len(head) + length > 1
]
HABITS = {
    "only behind a Conv": lambda ops, **_: "Conv" in ops,
    "Mul then Add only behind a Conv": lambda ops, **_: "Conv" in ops or not re.search("Mul (Add|Skip)", ops),
    "only up to a Relu": lambda ops, **_: ops.endswith("Relu"),
    "only constants behind a Conv": lambda ops, **_: not ("Conv" in ops and "Skip" in ops),
    "longer behind a Conv": lambda ops, **_: "Conv" in ops or len(ops.split()) < 3,
    "epilogues only for small kernels": lambda ops, kernel, **_: "Conv" not in ops or kernel == 1,
    "epilogues only for whole vectors": lambda ops, channels, **_: "Conv" not in ops or channels % 16 == 0,
    "no Mul in half precision": lambda ops, dtype, **_: "Mul" not in ops or dtype == "float32",
}


def random_chains(seed, count, sides):
    rng = random.Random(seed)
    choices = {"ops": CHAINS, "channels": [8, 16, 24, 32], "dtype": ["float32", "float16"], "kernel": [1, 3]}
    cases = [{key: rng.choice(its) for key, its in (choices | {"side": sides}).items()} for _ in range(count)]
    return [(case, chain(**case)) for case in cases]


@pytest.fixture(scope="module")
def samples():
    return random_chains(0, 300, [8, 16]), random_chains(1, 100, [12, 20])


@pytest.mark.parametrize("habit", HABITS)
def test_a_habit_is_learned_so_that_it_holds_for_other_groups(samples, habit):
    asked, others = samples
    builds = HABITS[habit]
    settings, warnings = learned(*([graph for case, graph in asked if builds(**case) == want] for want in (1, 0)))
    assert ([case for case, graph in asked if allows(settings, graph) != builds(**case)], warnings) == ([], [])
    wrong = [case for case, graph in others if allows(settings, graph) != builds(**case)]
    assert len(wrong) < 5
    assert all(builds(**case) for case in wrong)  # what was never tried may be refused


def test_answers_that_follow_no_rule_are_still_all_kept():
    rng = random.Random(0)
    cases = {(rng.choice(CHAINS), rng.randrange(4, 40)): rng.random() < 0.5 for _ in range(150)}
    graphs = {chain(ops, side=side): is_built for (ops, side), is_built in cases.items()}
    settings, _ = learned(*([graph for graph in graphs if graphs[graph] == want] for want in (1, 0)))
    assert {graph: allows(settings, graph) for graph in graphs} == graphs


def test_a_group_that_was_both_built_and_refused_is_refused_with_a_warning():
    settings, [warning] = learned([chain("Add Relu"), chain("Add Relu", side=4)], [chain("Add Relu")])
    assert "both built and refused 1 group" in warning
    assert [allows(settings, chain("Add Relu", side=side)) for side in (8, 4)] == [False, True]


def test_a_refused_spelling_does_not_take_a_built_one_with_it():
    built, refused = [chain("Sum Relu"), chain("Relu Sum")], [chain("Add Relu"), chain("Relu Add")]
    settings, _ = learned(built, refused)
    assert [allows(settings, graph) for graph in built + refused] == [True, True, False, False]


def test_an_epilogue_that_was_built_only_on_constants_takes_no_other_tensor():
    settings, _ = learned([chain("Conv Add"), chain("Skip Skip")], [chain("Relu Conv")])
    assert [allows(settings, chain(ops)) for ops in ("Conv Add", "Conv Skip")] == [True, False]


def test_what_earlier_rules_forbid_stays_so_until_it_is_built():
    earlier, _ = learned([chain("Conv Mul Add")], [chain("Mul Add")])
    for built in ("Conv Mul Add", "Mul Add"):
        settings, _ = learned([chain(built)], [chain("Relu Conv")], [earlier])
        assert allows(settings, chain("Mul Add")) == (built == "Mul Add")


def test_every_fact_of_a_group_reads_back_as_true():
    graph = chain(f"Conv Skip {GELU}")
    facts = Facts(Makeup(graph, whole(graph)))
    for topic in Topic:
        for (form, sorts), count in facts.about(topic).items():
            text = form
            for sort in sorts:
                text = text.replace("{}", sort.name, 1)
            assert parse_fact(f"{text} >= {count}") in facts
            assert parse_fact(f"{text} >= {count + 1}") not in facts
            assert str(parse_fact(f"{text} >= 7")) == f"{text} >= 7"


def test_stored_conditions_refuse_what_they_did():
    rules = fusecost.load_rules(FIXTURES / "rules-v2.toml")
    refused = chain("Mul Add"), chain("Relu Exp", side=5), chain("Conv Relu")
    allowed = chain("Conv Mul Add"), chain("Mul Add Exp Exp"), chain("Exp Relu"), chain("Conv Relu", side=5)
    assert [bool(rules(graph, graph.nodes)) for graph in refused + allowed] == [True] * 3 + [False] * 4
    message = "the rules refuse a group if 'mul feeds add', unless 'holds Conv' or 'nodes >= 4': only behind a Conv"
    assert rules(refused[0], refused[0].nodes).message == message


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"reason": "slow"}, "needs a fact under if or unless"),
        ({"if": ["Mul before Add"]}, "number 1: 'Mul before Add' is not a fact"),
        ({"if": ["Conv has group = one"]}, "must be JSON"),
        ({"unless": [3]}, "must list facts as text"),
        ({"unless": 3}, "must be of type list"),
        ({"if": "holds Mul", "when": []}, "unknown key 'when'"),
        ("holds Mul", "must be a table"),
    ],
)
def test_a_slip_in_a_condition_is_named(table, cause):
    with pytest.raises(fusecost.InputError, match=cause):
        rules_from_settings({"base": "listed", "refuse": [table]})


class PatternMatcher(MadeUpRunner):
    """It folds what follows a Conv, and knows a GELU only whole."""

    def answer(self, graph):
        ops = " ".join(each["op"] for each in graph["nodes"])
        is_known = re.fullmatch("Conv( Mul| Add)*( Relu)?|Div Erf Add Mul Mul", ops) and len(graph["outputs"]) == 1
        return Answer(time_us=PICKY["time_us"](graph)) if is_known or " " not in ops else Answer(refused="no")


def network(channels, side):
    layers = f"Mul Add Relu Conv Mul Add Relu Exp {GELU} Exp Conv Add Relu Mul Add"
    return replace(chain(layers, channels, side), name=f"net{channels}")


@pytest.fixture(scope="module")
def profiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patterns")
    profile(ByCommittee([network(8, 16), network(32, 28)]), [PatternMatcher()], folder / "timings", Limits(600, 200))
    fusecost.save_model(fusecost.train(folder / "timings"), folder / "model")
    return folder


def test_a_plan_has_every_pattern_that_the_runner_builds_and_nothing_else(profiled):
    graph = network(16, 20)
    plan, flow = fusecost.plan(graph, profiled / "model"), dataflow_of(graph)
    kernels = [extract(graph, flow.named(group.nodes + group.recomputed)) for group in plan.groups]
    assert all(PatternMatcher().answer(graph_to_json(kernel)).time_us for kernel in kernels)
    fused = [" ".join(each.op for each in kernel.nodes) for kernel in kernels if len(kernel.nodes) > 1]
    assert fused == ["Conv Mul Add Relu", "Div Erf Add Mul Mul", "Conv Add Relu"]


def test_conditions_print_as_toml_that_reads_back(profiled, tmp_path):
    model = fusecost.load_model(profiled / "model")
    (path := tmp_path / "rules.toml").write_text(as_toml(model.target.learned_rules))
    graph, options = network(16, 20), fusecost.Options(rules=fusecost.load_rules(path))
    assert "[[refuse]]" in path.read_text()
    assert fusecost.plan(graph, model, options) == fusecost.plan(graph, model)


@pytest.fixture
def unfitted(monkeypatch):
    """`train` gives the target that it would fit for."""
    monkeypatch.setattr("fusecost.training.fitting.fit", lambda samples, *_, **__: samples.target)


def test_rows_keep_their_rules_or_say_that_they_have_none(profiled, cli, tmp_path, unfitted, caplog):
    assert cli("featurize", profiled / "timings", "-o", rows := tmp_path / "rows")[0] == 0
    assert fusecost.train(rows) == fusecost.load_model(profiled / "model").target
    assert "carry no learned rules" not in caplog.text
    beside = json.loads((tmp_path / "rows.json").read_text())
    beside["target"] = read_dataset(profiled / "timings").target
    (tmp_path / "rows.json").write_text(json.dumps(beside))
    assert fusecost.train(rows).rules == "generic"
    assert "carry no learned rules" in caplog.text


def test_the_regressor_takes_refusals_or_says_that_it_lacks_them(profiled, unfitted, caplog):
    dataset = read_dataset(profiled / "timings")
    given = Featurizer(dataset.target).fit_transform(dataset.timings), dataset.timings.time_us
    target = Regressor().fit(*given, timings=dataset.timings, refusals=dataset.refusals).model_
    assert (target.learned_rules, caplog.text) == (fusecost.load_model(profiled / "model").target.learned_rules, "")
    Regressor().fit(*given, timings=dataset.timings)
    assert "have not seen the runner's refusals" in caplog.text
