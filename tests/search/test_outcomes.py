"""What the core does in the place of `json` and `fsum` must give exactly what they give."""

import random
import struct
from math import fsum, inf, nan

import numpy as np

from fusecost import Refusal
from fusecost.model.scorer import Estimate
from fusecost.search.outcomes import as_document, as_texts
from fusecost.search.scoring import with_id
from fusecost.support.diagnostics import Diagnostic
from fusecost.support.json_text import json_bytes
from fusecost.support.native.arrays import exact_sums, spelled


def test_numbers_are_spelled_as_json_spells_them():
    rng = random.Random(0)
    numbers = [
        0.0,
        -0.0,
        inf,
        -inf,
        nan,
        5e-324,
        -1.7976931348623157e308,
        *struct.unpack("2000d", rng.randbytes(16000)),
    ]
    for power in (float(f"1e{exponent}") for exponent in range(-8, 24)):
        numbers += [power, float(np.nextafter(power, 0)), *(power * rng.uniform(-10, 10) for _ in range(50))]
    assert spelled(numbers) == list(map(json_bytes, numbers))


def test_sums_are_rounded_once():
    rng = random.Random(0)
    values = [
        rng.choice([-1, 1]) * rng.choice([1, 3, rng.random()]) * 2.0 ** (53 * rng.randint(-2, 2)) for _ in range(99)
    ]
    lists = [rng.choices(range(len(values)), k=rng.randint(0, 12)) for _ in range(3000)]
    stops = np.cumsum([0, *map(len, lists)])
    sums = exact_sums(np.array(values), np.array([at for its in lists for at in its]), stops[:-1], stops[1:])
    assert sums == [fsum(values[at] for at in its) for its in lists]
    assert exact_sums(np.array([1, inf]), np.array([0, 1, 0]), np.array([0]), np.array([3])) == [inf]


def test_a_scores_text_is_that_of_its_document():
    note = Diagnostic("odd", '100% of "time_us":0, %b \ud800')
    outcomes = [
        (Estimate(1.5, 1e-7, 2.0, "learned"), 2.25, 0.75),
        Refusal("cycle", "a -> %s"),
        (Estimate(inf, 0.0, 1e22, "mixed", ("tan", "erf"), ("footprint",), note), 3.0, 0.0),
    ]
    for ids in ([None] * 3, [0, "層", {"of": [1.5, None]}]):
        assert as_texts(outcomes, ids) == [json_bytes(with_id(as_document(it), its)) for it, its in zip(outcomes, ids)]
    assert as_texts(outcomes[1:2], [None]) == [json_bytes(as_document(outcomes[1]))]
