"""LightGBM's trees as tables for trees.hpp, which gives its results faster, and without its slow import.

This is QuickScorer (Lucchese et al., 2015). Each split that sends a row right rules out the leaves on its left, and
the row ends in the leftmost leaf that is left. With a bit per leaf, what a feature's value rules out in every tree is
one row of a table, so a prediction is an AND over one table row per feature.
"""

from functools import cached_property

import numpy as np

from fusecost.model.tree_inputs import INPUT_NAMES
from fusecost.native.core import Struct

MAX_LEAVES = 32
_ALL_LEAVES = 2**MAX_LEAVES - 1
_INTEGER_FIELDS = ("left_child", "right_child", "split_feature")
_TREES_AT_ONCE = 64


class Forest:
    def __init__(self, lightgbm_text: str) -> None:
        self.text = lightgbm_text
        header, *blocks = lightgbm_text.partition("end of trees")[0].split("\nTree=")
        self.feature_names = _fields(header)["feature_names"].split()
        width = -(-len(blocks) // _TREES_AT_ONCE) * _TREES_AT_ONCE
        self._leaves = np.zeros((width, MAX_LEAVES))
        splits = [split for index, block in enumerate(blocks) for split in self._read_tree(index, _fields(block))]
        features, thresholds, trees, masks = np.array(splits, dtype=np.float64).reshape(-1, 4).T
        is_known = (features >= 0) & (features < len(self.feature_names)) & ~np.isnan(thresholds)
        if not np.isfinite(self._leaves).all() or not is_known.all():
            raise ValueError("a tree has a leaf that is not a number, or a feature that does not exist")
        # Complex numbers sort by their real part first: by feature, and then by threshold.
        keys, key_of_split = np.unique(
            np.stack([features, thresholds], axis=1).view(np.complex128), return_inverse=True
        )
        self._used, starts = np.unique(keys.real.astype(np.int64), return_index=True)
        self._starts, self._thresholds = np.append(starts, len(keys)).astype(np.int64), keys.imag.copy()
        alive = np.full((len(keys), width), _ALL_LEAVES, np.uint32)
        np.bitwise_and.at(alive, (key_of_split.ravel(), trees.astype(np.intp)), masks.astype(np.uint32))
        for section in np.split(alive, starts[1:]):
            np.bitwise_and.accumulate(section, out=section)
        by_block = alive.reshape(len(keys), width // _TREES_AT_ONCE, _TREES_AT_ONCE).transpose(1, 0, 2)
        room = np.empty(alive.size + 16, np.uint32)
        self._alive = room[-room.ctypes.data % 64 // 4 :][: alive.size]  # from the start of a cache line
        self._alive.reshape(by_block.shape)[:] = by_block

    @cached_property
    def compiled(self) -> Struct:
        inputs = np.array([INPUT_NAMES.index(self.feature_names[feature]) for feature in self._used], np.int64)
        return Struct(
            len(self._leaves) // _TREES_AT_ONCE,
            len(inputs),
            inputs,
            self._starts,
            self._thresholds,
            self._alive,
            self._leaves,
        )

    def _read_tree(self, tree: int, fields: dict[str, str]) -> list[tuple[int, float, int, int]]:
        """Stores its leaves from left to right, and returns its splits as (feature, threshold, tree, mask)."""
        values, thresholds = (list(map(float, fields[key].split())) for key in ("leaf_value", "threshold"))
        lefts, rights, features = (list(map(int, fields[key].split())) for key in _INTEGER_FIELDS)
        if len(values) > MAX_LEAVES or set(fields["decision_type"].split()) - {"0", "2"}:
            raise ValueError(f"a tree has over {MAX_LEAVES} leaves, a categorical split or a rule for missing values")
        splits, leaves = [], []

        def visit(node: int) -> None:
            if node < 0:
                leaves.append(values[~node])
                return
            first = len(leaves)
            visit(lefts[node])
            mask = _ALL_LEAVES ^ ((1 << len(leaves)) - (1 << first))
            splits.append((features[node], thresholds[node], tree, mask))
            if len(splits) >= len(values):
                raise ValueError("a tree has more splits than its leaves allow")
            visit(rights[node])

        visit(0 if len(values) > 1 else ~0)
        self._leaves[tree, : len(leaves)] = leaves
        return splits


def _fields(block: str) -> dict[str, str]:
    return {key: value for key, _, value in (line.partition("=") for line in block.splitlines())}
