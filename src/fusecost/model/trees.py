"""Reads LightGBM's trees for core/trees.hpp, which gives its results faster, and without its slow import."""

from functools import cached_property

import numpy as np
import orjson

from fusecost.model.tree_inputs import INPUT_NAMES
from fusecost.support.errors import InputError
from fusecost.support.native.core import Doubles, Function, Handle, HandleOut, HoldsHandles, Int, Ints

MAX_LEAVES = 32
_MOST_CORRECTION = 500  # of a time, in logs; more would overflow

_NEW_FOREST = Function("fusecost_new_forest", Int, Ints, Doubles, Ints, Ints, Doubles, HandleOut)
_ALL_LEAVES = 2**MAX_LEAVES - 1
_INTEGER_FIELDS = ("left_child", "right_child", "split_feature")


class Forest(HoldsHandles):
    def __init__(self, lightgbm_text: str) -> None:
        self.text = lightgbm_text
        header, *blocks = lightgbm_text.partition("end of trees")[0].split("\nTree=")
        self.feature_names = _fields(header)["feature_names"].split()
        self._leaves = np.zeros((len(blocks), MAX_LEAVES))
        splits = [split for index, block in enumerate(blocks) for split in self._read_tree(index, _fields(block))]
        self._splits = np.array(splits, dtype=np.float64).reshape(-1, 4)
        features, thresholds = self._splits.T[:2]
        is_known = (features >= 0) & (features < len(self.feature_names)) & ~np.isnan(thresholds)
        if not np.isfinite(self._leaves).all() or not is_known.all():
            raise InputError("a tree has a leaf that is not a number, or a feature that does not exist")
        if np.minimum(np.abs(self._leaves).max(axis=1), _MOST_CORRECTION).sum() >= _MOST_CORRECTION:
            raise InputError("the trees' leaves are too large to be corrections of a time's logarithm")

    @cached_property
    def handle(self) -> Handle:
        features, thresholds, trees, alive = self._splits.T
        place = {name: index for index, name in enumerate(INPUT_NAMES)}
        inputs = np.array([place[name] for name in self.feature_names], np.int64)[features.astype(np.intp)]
        by_split = inputs, thresholds.copy(), trees.astype(np.int64), alive.astype(np.int64)
        return Handle(_NEW_FOREST, len(INPUT_NAMES), *by_split, self._leaves)

    def _read_tree(self, tree: int, fields: dict[str, str]) -> list[tuple[int, float, int, int]]:
        """Stores its leaves in order, and returns its splits as (feature, threshold, tree, leaves not ruled out)."""
        values, thresholds = _floats(fields["leaf_value"]), _floats(fields["threshold"])
        lefts, rights, features = (list(map(int, fields[key].split())) for key in _INTEGER_FIELDS)
        decisions = fields["decision_type"].split()
        if len(values) > MAX_LEAVES or set(decisions) - {"0", "2"}:
            raise InputError(f"a tree has over {MAX_LEAVES} leaves, a categorical split or a rule for missing values")
        if not len(values) - 1 == len(thresholds) == len(lefts) == len(rights) == len(features) == len(decisions):
            raise InputError("a tree's lists do not fit each other")
        if lefts and sorted(lefts + rights) != [*range(-len(values), 0), *range(1, len(lefts))]:
            raise InputError("a tree does not lead to each of its splits and leaves once")
        splits, leaves = [], []

        def visit(node: int) -> None:
            if node < 0:
                leaves.append(values[~node])
                return
            first = len(leaves)
            visit(lefts[node])
            mask = _ALL_LEAVES ^ ((1 << len(leaves)) - (1 << first))
            splits.append((features[node], thresholds[node], tree, mask))
            visit(rights[node])

        visit(0 if len(values) > 1 else ~0)
        if len(leaves) < len(values):
            raise InputError("a tree has leaves that nothing leads to")
        self._leaves[tree, : len(leaves)] = leaves
        return splits


def _floats(text: str) -> list[float]:
    try:
        return list(map(float, orjson.loads(f"[{text.replace(' ', ',')}]")))  # several times as fast at 17 digits
    except ValueError:
        return list(map(float, text.split()))


def _fields(block: str) -> dict[str, str]:
    return {key: value for key, _, value in (line.partition("=") for line in block.splitlines())}
