"""Chooses some of very many timings, for the fits that gain nothing from more."""

import numpy as np
from scipy.sparse import coo_array, csgraph

from fusecost.training.samples import Mask, Samples

ENOUGH = 50_000  # more than any shipped model has


def thinned(samples: Samples, among: Mask | None = None) -> Samples:
    """At random, but always the same ones. The timings of a merge or a pair stay together."""
    count = len(samples.times)
    among = np.ones(count, np.bool_) if among is None else among
    if among.sum() <= ENOUGH:
        return samples.select(among)
    sides, wholes = np.vstack([samples.merges[:, [0, 2]], samples.merges[:, [1, 2]], samples.pairs]).T
    links = coo_array((np.ones(len(sides)), (sides, wholes)), shape=(count, count))
    parts, part_of = csgraph.connected_components(links, directed=False)
    in_turn = np.argsort(np.random.default_rng(0).permutation(parts)[part_of], kind="stable")
    chosen = np.zeros(count, np.bool_)
    chosen[in_turn[among[in_turn]][:ENOUGH]] = True
    return samples.select(chosen)
