"""Long JSON takes a faster parser, which must read it no differently."""

import json

import pytest

from fusecost.support.errors import InputError
from fusecost.support.json_text import parse_json


def padded(text):
    return f'{{"padding": "{"a:" * 500}", "value": {text}}}'.encode()


@pytest.mark.parametrize(
    "text",
    [str(2**64), str(2**63 - 1), str(-(2**63) - 1), "-0", "0.1e1", "NaN", "1e999", r'"\ud800"', "[" * 300 + "]" * 300],
)
def test_long_json_is_read_as_python_reads_it(text):
    assert repr(parse_json(padded(text))) == repr(json.loads(padded(text)))


@pytest.mark.parametrize("text", ['{"a": 1, "a": 1}', r'{"a": 1, "\u0061": 2}', r'{"a": 1, "a": "\u003a"}'])
def test_a_repeated_name_in_long_json_is_refused(text):
    with pytest.raises(InputError, match="'a' appears twice"):
        parse_json(padded(text))
