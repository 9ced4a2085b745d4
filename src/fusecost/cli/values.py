"""Reads the values of flags."""

import csv
import re
from argparse import ArgumentTypeError
from collections.abc import Callable
from decimal import Decimal

MODEL_HELP = "a shipped model's name, or a model file"


def dimension(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name.strip() or not size.strip().isdecimal():
        raise ArgumentTypeError(f"expected NAME=SIZE, such as batch=8, not {text!r}")
    return name.strip(), int(size)


def dimension_or_range(text: str) -> tuple[str, int | tuple[int, int]]:
    if ends := re.fullmatch(r"(.+=\s*\d+)\s*(?:\.\.|:|-)\s*(\d+)\s*", text):
        name, least = dimension(ends[1])
        return name, (least, int(ends[2]))
    return dimension(text)


def byte_count(text: str) -> int:
    if not (parts := re.fullmatch(r"(\d{0,18}\.?\d+)\s*(?:([kmgt])(i?b?)|b?)", text.strip().lower())):
        raise ArgumentTypeError(f"expected bytes, such as 1048576, 512MiB or 2GB, not {text!r}")
    power = " kmgt".index(parts[2] or " ")
    return int(Decimal(parts[1]) * (1000 if parts[3] == "b" else 1024) ** power)


def demand(text: str) -> list[str]:
    """Split as a line of CSV, so that a name with a comma can be quoted."""
    try:
        rows = list(csv.reader(text.splitlines(), skipinitialspace=True))
    except csv.Error as error:
        raise ArgumentTypeError(str(error)) from None
    return [name.strip() for row in rows for name in row if name.strip()]


def number(text: str) -> float:
    if not re.fullmatch(r"\d{0,6}\.?\d+", text):
        raise ArgumentTypeError(f"expected a number from 0 up, not {text!r}")
    return float(text)


def positive_number(text: str) -> float:
    if not re.fullmatch(r"\d{0,6}\.?\d+", text) or not float(text):
        raise ArgumentTypeError(f"expected a positive number, not {text!r}")
    return float(text)


def names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def between(low: int, high: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not low <= int(text) <= high:
            raise ArgumentTypeError(f"must be from {low} to {high}")
        return int(text)

    return integer
