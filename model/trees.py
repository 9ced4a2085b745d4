"""Evaluates LightGBM's trees in NumPy, since importing LightGBM takes longer than planning most graphs.

This is QuickScorer (Lucchese et al., 2015). Each split that sends a row right rules out the leaves on its left, and
the row ends in the leftmost leaf that is left. With a bit per leaf, what a feature's value rules out in every tree is
one row of a table, so a prediction is an AND over one table row per feature.
"""

import numpy as np
from numpy.typing import NDArray

MAX_LEAVES = 32
_ALL_LEAVES = 2**MAX_LEAVES - 1
_INTEGER_FIELDS = ("left_child", "right_child", "split_feature")
_ROWS_AT_ONCE = 16  # keeps the gathered table rows in cache


class Forest:
    def __init__(self, lightgbm_text: str) -> None:
        self.text = lightgbm_text
        header, *blocks = lightgbm_text.partition("end of trees")[0].split("\nTree=")
        self.feature_names = _fields(header)["feature_names"].split()
        self._leaves = np.zeros((len(blocks), MAX_LEAVES))
        splits = [split for index, block in enumerate(blocks) for split in self._read_tree(index, _fields(block))]
        features, thresholds, trees, masks = np.array(splits, dtype=np.float64).reshape(-1, 4).T
        if not np.isfinite(self._leaves).all() or not ((features >= 0) & (features < len(self.feature_names))).all():
            raise ValueError("a tree has a leaf that is not a number, or a feature that does not exist")
        self._features, slots = np.unique(features.astype(np.intp), return_inverse=True)
        # Complex numbers sort by their real part first, so one search finds every feature's place among its thresholds.
        self._keys, key_of_split = np.unique(slots + 1j * thresholds, return_inverse=True)
        self._slots = np.arange(len(self._features))
        self._table = np.full((len(self._keys) + len(self._slots), len(blocks)), _ALL_LEAVES, np.uint32)
        np.bitwise_and.at(self._table, (key_of_split + slots + 1, trees.astype(np.intp)), masks.astype(np.uint32))
        self._sections = np.searchsorted(self._keys.real, self._slots) + self._slots
        for section in np.split(self._table, self._sections[1:]):
            np.bitwise_and.accumulate(section, out=section)
        self._first_leaves = np.arange(len(blocks)) * MAX_LEAVES - 1

    def predict(self, inputs: NDArray[np.float32]) -> NDArray[np.float64]:
        places = np.searchsorted(self._keys, self._slots[:, None] + 1j * inputs.T[self._features]).T + self._slots
        # Most features are below all their thresholds and rule out nothing. Sorted to the front, they can be skipped.
        places = np.sort(np.where(places == self._sections, 0, places), axis=1)
        result = np.empty(len(inputs))
        for start in range(0, len(inputs), _ROWS_AT_ONCE):
            chunk = places[start : start + _ROWS_AT_ONCE].T
            alive = np.bitwise_and.reduce(self._table.take(chunk[chunk.any(axis=1)], axis=0), axis=0)
            leaves = np.bitwise_count(alive ^ (alive - 1)) + self._first_leaves
            result[start : start + _ROWS_AT_ONCE] = self._leaves.take(leaves).sum(axis=1)
        return result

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
