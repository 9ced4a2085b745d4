"""A small compiler that uses only the public API. It runs a group a block of rows at a time, to stay in the cache."""

import timeit

import numpy as np

import fusecost

FUNCTIONS = {"Add": np.add, "Mul": np.multiply, "Neg": np.negative, "Sin": np.sin, "Exp": np.exp}
BLOCK_ROWS = 64


class NumPy(fusecost.Compiler):
    name = "numpy"
    device = fusecost.Device(vector_bytes=32, cache_bytes=(2**20,))

    def refusal(self, graph, nodes):
        if len({graph.tensors[node.outputs[0]].shape for node in nodes}) > 1:
            return fusecost.Refusal("shape", "one loop over blocks needs results of one shape")
        return super().refusal(graph, nodes)

    def lower(self, graph, nodes, device, counts):
        rows = graph.tensors[nodes[0].outputs[0]].shape[0]
        return counts | {"iterations.outer": len(nodes) * -(-rows // BLOCK_ROWS)}  # a call into NumPy each

    def time_us(self, graph, threads):
        arrays = {name: np.ones(tensor.shape, tensor.dtype) for name, tensor in graph.tensors.items()}

        def run():
            for start in range(0, len(arrays[graph.outputs[0]]), BLOCK_ROWS):
                blocks = {name: array[start : start + BLOCK_ROWS] for name, array in arrays.items()}
                for node in graph.nodes:
                    [name] = node.outputs
                    into = blocks[name] if name in graph.outputs else None
                    blocks[name] = FUNCTIONS[node.op](*map(blocks.get, node.inputs), out=into)

        return min(timeit.repeat(run, number=1, repeat=3)) * 1e6
