"""Times groups with the example's runner."""

import shlex
import sys
from math import inf
from pathlib import Path

from fusecost.graph.subgraph import extract_group
from fusecost.measure.runner import Command, Runner
from fusecost.model.scorer import Estimate, ModelInfo
from fusecost.readers.graph_json import graph_to_json

COMMAND = shlex.join([sys.executable, str(Path(__file__).parents[2] / "examples/tvm/runner.py")])
NEVER_US = 1e9  # for what cannot be built. It grows faster than a group, so that no merge hides it


class Measuring:
    """A scorer."""

    info = ModelInfo("measuring", "", "generic")

    def __init__(self):
        self.runner = Runner(Command.users(COMMAND))

    def time_us(self, graph, group):
        return self.runner.time([{0: graph_to_json(extract_group(graph, group))}], inf)[0].time_us

    def estimate(self, graph, groups):
        times = [self.time_us(graph, group) or NEVER_US * len(group.nodes) ** 2 for group in groups]
        return [Estimate(time, time, time, "measured") for time in times]
