"""The one featurizer, for training and for serving. Its work is in featurizer.hpp."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fusecost.compilers.flex_deployer import outlines as flex_deployer
from fusecost.features import schema
from fusecost.features.codegen import Codegen
from fusecost.features.program import load_core, program_of
from fusecost.graph.dataflow import Group
from fusecost.graph.types import Graph
from fusecost.native.core import call

Rows = NDArray[np.float32]  # single precision, which every libsvm reader keeps exactly


def featurize(graph: Graph, groups: Sequence[Group], codegen: Codegen) -> Rows:
    """One row per group, with the columns of `schema.COLUMNS`."""
    if codegen.name == flex_deployer.NAME:
        return as_rows([flex_deployer.describe(flex_deployer.outline(graph, group)) for group in groups])
    rows = np.empty((len(groups), len(schema.COLUMNS)), np.float32)
    program_of(graph).fill_rows(groups, codegen, rows)
    return rows


def as_rows(described: Sequence[Mapping[str, float]]) -> Rows:
    """From amounts by column name, to which it adds those that follow from the footprint."""
    counted = np.zeros((len(described), len(schema.COLUMNS)))
    for row, amounts in zip(counted, described):
        row[list(map(schema.COLUMN_INDEX.__getitem__, amounts))] = list(amounts.values())
    load_core()
    call("finish_rows", counted, len(counted), rows := np.empty(counted.shape, np.float32))
    return rows
