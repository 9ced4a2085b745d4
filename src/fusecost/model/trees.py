"""Reads LightGBM's trees for core/trees.hpp, which gives its results faster, and without its slow import."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fusecost.model.tree_inputs import INPUT_NAMES
from fusecost.support.errors import InputError, show
from fusecost.support.native.core import CORE, Handle, HoldsHandles

MAX_LEAVES = 32
_MOST_CORRECTION = 500  # of a time, in logs; more would overflow

_ALL_LEAVES = 2**MAX_LEAVES - 1
_INTEGER_FIELDS = ("left_child", "right_child", "split_feature")
# LightGBM gives the plain sum of the trees for these, and a function of that sum for the others.
_PLAIN_OBJECTIVES = ("custom", "regression", "regression_l1", "huber", "fair", "quantile", "mape")


class Forest(HoldsHandles):
    def __init__(
        self, lightgbm_text: str, inputs: Sequence[str] = INPUT_NAMES, objectives: Sequence[str] = _PLAIN_OBJECTIVES
    ) -> None:
        """`inputs` names the columns that it will be given, of which its trees may know only some."""
        self.text, self.inputs = lightgbm_text, inputs
        trees, end, _ = lightgbm_text.partition("\nend of trees")
        header, *blocks = map(_fields, trees.split("\nTree="))
        if not end or "feature_names" not in header:
            raise InputError("its trees are not LightGBM's text, or are cut short")
        _check_plain_sum(header, blocks, objectives)
        self.feature_names = header["feature_names"].split()
        self._leaves = np.zeros((len(blocks), MAX_LEAVES))
        splits = [split for index, block in enumerate(blocks) for split in self._read_tree(index, block)]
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
        place = {name: index for index, name in enumerate(self.inputs)}
        inputs = np.array([place[name] for name in self.feature_names], np.int64)[features.astype(np.intp)]
        by_split = inputs, thresholds.copy(), trees.astype(np.int64), alive.astype(np.int64)
        return Handle(CORE.new_forest, len(self.inputs), *by_split, self._leaves)

    def sums(self, inputs: NDArray[np.float32]) -> NDArray[np.float64]:
        sums = np.empty(len(inputs))
        CORE.add_leaves(self.handle, np.ascontiguousarray(inputs), sums)
        return sums

    def _read_tree(self, tree: int, fields: dict[str, str]) -> list[tuple[int, float, int, int]]:
        """Stores its leaves in order, and returns its splits as (feature, threshold, tree, leaves not ruled out)."""
        values, thresholds = (list(map(float, fields[key].split())) for key in ("leaf_value", "threshold"))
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


def _check_plain_sum(header: dict[str, str], trees: list[dict[str, str]], objectives: Sequence[str]) -> None:
    """We add up one constant leaf of each tree."""
    if header.get("version") not in ("v2", "v3", "v4"):
        raise InputError(f"its trees have LightGBM's format {show(header.get('version'))}; this release reads up to v4")
    if (header.get("num_class"), header.get("num_tree_per_iteration", "1")) != ("1", "1"):
        raise InputError("its trees are for several classes, and a time needs one output")
    if (objective := header.get("objective", "custom").strip()) not in objectives:
        raise InputError(f"its trees have the objective {show(objective)}, and we read only plain regression")
    if "average_output" in header:
        raise InputError("its trees are a random forest, to be averaged, and we add trees up")
    if any(tree.get("is_linear", "").startswith("1") for tree in trees):
        raise InputError("its trees have linear leaves, and we read only constant ones")
    if "tree_sizes" in header and len(header["tree_sizes"].split()) != len(trees):
        raise InputError("it does not have as many trees as their header lists")


def _fields(block: str) -> dict[str, str]:
    return {key: value for key, _, value in (line.partition("=") for line in block.splitlines())}
