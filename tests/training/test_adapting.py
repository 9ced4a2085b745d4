"""`train --from`, and what `inspect` says of its result."""

import gzip
import json
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from helpers import DATASET, FIXTURES, graph, node

import fusecost
from fusecost.graph.dataflow import Group
from fusecost.model.targets.target import Target
from fusecost.training import fitting, metrics
from fusecost.training.adapting import Adaptation
from fusecost.training.dataset import Timing
from fusecost.training.samples import join, samples_of
from fusecost.training.sources import read_samples

SAMPLES = read_samples([DATASET])
NEW, OLD = (SAMPLES.select((SAMPLES.families == "pool") == is_new) for is_new in (True, False))


@pytest.fixture(scope="module")
def parent():
    return fitting.fit(OLD, "parent", measures_widening=False)


@pytest.fixture(scope="module")
def child(parent):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOURCE_DATE_EPOCH", "1700000000")
        return fitting.fit(NEW, base=parent)


def error(predictor, samples):
    return metrics.mape(samples.times, predictor.predict(samples.rows)[1])


def test_a_child_learns_a_family_and_keeps_the_others(parent, child):
    assert error(child.predictor, NEW) < 0.7 * error(parent.predictor, NEW)
    assert error(child.predictor, OLD) < error(parent.predictor, OLD) + 0.04
    assert error(Adaptation(parent, False, False).fit(NEW), OLD) > error(parent.predictor, OLD) + 0.1
    before, after = ([each[3:6] for each in model.estimate_rows(OLD.rows)] for model in (parent, child))
    assert (after, child.calibration) == (before, parent.calibration)  # what is backed and familiar stays so


def test_a_child_is_free_to_follow_another_machine(parent):
    def is_same(samples, factor=1, base=parent, **stated):
        changed = replace(samples, times=samples.times * factor, target=samples.target.stating(**stated))
        return Adaptation.of(base, changed).is_same_machine

    assert all([is_same(OLD), is_same(NEW), is_same(OLD, device="")])
    assert not any([is_same(NEW, 3), is_same(OLD, device="another"), is_same(OLD, compiler="a later release")])
    assert not is_same(OLD.select(np.isin(OLD.families, ["lookup", "stencil"])), 1.3)  # kernels that it knows
    generic = replace(parent, target=parent.target.stating(codegen="generic"))
    assert is_same(OLD, 1, generic, codegen="generic")
    assert not is_same(OLD, 1, generic, codegen="generic", compiler="")
    slow = replace(NEW, times=NEW.times * 3)
    assert error(Adaptation.of(parent, slow).fit(slow), replace(OLD, times=OLD.times * 3)) < 0.6


def test_a_routine_that_the_parent_never_timed_gets_its_price(parent):
    def products(sizes):
        """With made-up times, far from the guess."""
        graphs = [graph({"a": [size, 256], "b": [256, 256]}, node("y", "MatMul", "a", "b")) for size in sizes]
        timings = [Timing(each, Group((0,)), 50.0 * size) for each, size in zip(graphs, sizes)]
        return samples_of(timings, Target(SAMPLES.target.description))

    both = join([NEW, products(range(100, 500, 40))])
    adaptation = Adaptation.of(parent, both := replace(both, sources=0 * both.sources))
    predictor = adaptation.fit(both)
    assert adaptation.is_minor
    assert error(predictor, products([2000])) < 0.3 < error(parent.predictor, products([2000]))
    assert error(predictor, OLD) < error(parent.predictor, OLD) + 0.04


def test_inspect_describes_a_model(cli, parent, child, tmp_path):
    fusecost.save_model(child, path := tmp_path / "child")
    found = json.loads(cli("inspect", path, "--json")[1])
    assert (found["date"], found["data"]["families"], found["scores"]) == ("2023-11-14", ["pool"], child.scores)
    assert found["parent"] == {"name": "parent", "digest": parent.info.digest, "same_machine": True}
    assert all(words in cli("inspect", path)[1] for words in ("2023-11-14", parent.info.digest, "MAPE"))
    for released in ("inductor-h200", FIXTURES / "model-v1.model"):
        assert "date not recorded" in " ".join(cli("inspect", released)[1].split())
    assert cli("inspect", tmp_path / "missing.model")[0] == cli("inspect", path, "--dim", "n=1")[0] == 2


def test_the_date_is_no_part_of_what_a_release_reads(child, tmp_path):
    fusecost.save_model(child, tmp_path / "a")
    fusecost.save_model(replace(child, date=date(2030, 1, 1)), tmp_path / "b")
    assert gzip.decompress((tmp_path / "a").read_bytes()) == gzip.decompress((tmp_path / "b").read_bytes())
    assert fusecost.load_model(tmp_path / "b").date == date(2030, 1, 1)
    fusecost.save_model(replace(child, data=child.data | {"kernels": "AAA"}), tmp_path / "c")
    with pytest.raises(fusecost.ModelError, match="fingerprints"):
        fusecost.load_model(tmp_path / "c")
