"""Guesses at a function's arguments. A scene is a main array, and the arrays that usually come with such a one."""

import random
from inspect import Parameter
from typing import NamedTuple

_WHOLE_NUMBERS = {"dim": [-1, 1], "axis": [-1], "size": [3, 5], "factor": [2], "class": [8], "": [2, 3, 4, 8, 16]}
_TENSOR_WORDS = ("Tensor", "Array", "array")


class Array(NamedTuple):
    shape: tuple[int, ...]
    below: int = 0  # for integers, their limit


def _images(rng, elements, channels):
    batch = rng.choice([1, 1, 2, 4, 8])
    side = max(round((elements / batch / channels) ** 0.5 / 4) * 4, 8)
    return batch, side, rng.choice([side, side, side * 4 // 3, side + 1])


def image(rng, elements):
    c = rng.choice([3, 3, 3, 1, 2, 16, 32])
    b, h, w = _images(rng, elements, c)
    beside = [(b, 1, h, w), (c,), (b, h, w, 2), (b, 2, h, w), (b, 3, 3), (b, 2, 3), (3, 3), (1, 3, 3), (b,)]
    return [Array((b, c, h, w)), Array((b, h, w), c), *map(Array, beside)]


def pixels(rng, elements):
    c = rng.choice([3, 3, 3, 1, 16])
    b, h, w = _images(rng, elements, c)
    return [Array((b, h, w, c)), Array((b, h, w), c), *map(Array, [(b, h, w), (c,), (b, 3, 3), (b, 2, h, w), (b, 8)])]


def volume(rng, elements):
    c = rng.choice([1, 3, 3])
    sides = (max(round((elements / c) ** (1 / 3)), 6),) * 3
    return [Array((1, c, *sides)), *map(Array, [(1, 1, *sides), (1, 3, *sides), (1, *sides, 3), (1, 3, 4)])]


def rows(rng, elements):
    c = rng.choice([5, 10, 12, 21, 32, 64, 100, 128, 256, 1000])
    n = max(elements // c, 4)
    return [Array((n, c)), Array((n,), c), *map(Array, [(c,), (n,), (n, 1), (1, c), (max(n // 3, 2), c)])]


def tokens(rng, elements):
    b, d = rng.choice([1, 2, 4, 8]), rng.choice([8, 16, 64, 80, 256])
    t = max(elements // b // d, 4)
    return [Array((b, t, d)), Array((b, t), d), *map(Array, [(d,), (t, d), (b, t), (b, t, 1), (b, 1, d), (b, t, t)])]


def vector(rng, elements):
    return [Array((elements,)), Array((elements,), 8), Array(()), Array((rng.choice([4, 8, 20]),))]


def signal(rng, elements):
    lead = rng.choice([(4,), (16,), (2, 2), (4, 1)])
    return [Array((*lead, max(elements // 4, 64))), Array(()), Array((*lead, 1))]


def _points(width):
    def points(rng, elements):
        n = max(elements // width, 4)
        beside = [(n, 3), (n, 4), (n,), (n, 1), (width,), (n, 3, 3), (3, 3), (max(n // 3, 2), width), ()]
        return [Array((n, width)), *map(Array, beside)]

    return points


def clouds(rng, elements):
    b, width = rng.choice([1, 4, 16, 64]), rng.choice([2, 3, 3])
    n = max(elements // b // width, 4)
    return [Array((b, n, width)), *map(Array, [(b, 3, 3), (b, 4, 4), (b, n), (b, 1, width), (b, n // 2, width)])]


def _matrices(side):
    def matrices(rng, elements):
        n = max(elements // side**2, 4)
        return [Array((n, side, side)), *map(Array, [(n, 3), (n, side), (n,), (n, 3, 1), (side, side)])]

    return matrices


SCENES = (image, image, pixels, volume, rows, tokens, vector, signal, clouds)
SCENES += (*map(_points, (2, 3, 4, 6, 7)), *map(_matrices, (3, 4)))


def arguments(parameters: list[Parameter], scene: list[Array], is_mixed: bool, rng: random.Random) -> list:
    """The first array is the scene's main one. So are the others, unless it `is_mixed`."""
    found = []
    for parameter in parameters:
        value = _plain_value(parameter, rng)
        is_first = not any(isinstance(each, Array) for each in found)
        choice = rng.choice([scene[0], scene[1], *scene])
        found.append(value if value is not None else choice if is_mixed and not is_first else scene[0])
    return found


def _plain_value(parameter: Parameter, rng: random.Random):
    """None for an array."""
    name, stated = parameter.name.lower(), str(parameter.annotation)
    number = rng.choice(next(values for word, values in _WHOLE_NUMBERS.items() if word in name))
    is_size = any(word in name for word in ("size", "shape", "window", "kernel_", "num_", "dim", "axis"))
    if any(word in stated for word in _TENSOR_WORDS) and not is_size:
        return None
    if "tuple[float" in stated.lower():
        return (1.5, 1.5)
    if "tuple[int" in stated.lower() or "shape" in name:
        return (number, number) if "kernel" in name or "window" in name else (96, 128)
    if "bool" in stated:
        return rng.random() < 0.5
    return number if "int" in stated or is_size else 0.7 if "float" in stated else None
