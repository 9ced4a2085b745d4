import json
from dataclasses import dataclass
from math import inf, nan

import pytest

from fusecost.support.errors import InputError
from fusecost.support.json_text import json_bytes, json_digest, json_text, parse_json


@dataclass
class Point:
    x: float


@pytest.mark.parametrize("write", [json_bytes, json_text])
@pytest.mark.parametrize("name", ["\ud800", "a\\\udc80b", "é\U0001f600"])
def test_any_name_survives(write, name):
    assert parse_json(write({name: [name]})) == {name: [name]}


def test_an_answer_is_strict_json_in_utf8():
    text = json_bytes({"é\ud800": [nan, -inf, "NaN", Point(inf), 2**70]}).decode()
    assert json.loads(text) == {"é\ud800": [None, None, "NaN", {"x": None}, 2**70]}


def test_the_text_behind_digests_stays_as_it_is():
    document = {"b": [1e-05, inf, None], "a": "é"}
    assert json_text(document) == '{"b": [1e-05, Infinity, null], "a": "\\u00e9"}'
    assert json_digest(document, sort_keys=True).startswith("2cacb7f4c16f49df")


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"a": 1, "a": 2}', "appears twice"), ("[" * 100_000, "nested too deeply"), (b'"\xff"', "not valid JSON")],
    ids=["repeat", "deep", "bytes"],
)
def test_bad_json_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_json(text)
