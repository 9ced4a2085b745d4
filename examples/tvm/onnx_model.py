"""Takes an ONNX model through TVM. `export` prints its graph, to profile; `run` times our plan beside FuseOps's."""

import argparse
import json

import onnx
import tvm
from fuse_by_cost import fuse_by_cost
from own_kernels import fuse_ops, own_kernels
from relax_graph import Traced, simplified
from schedules import are_close, arrays, build, random_inputs
from tvm.relax.frontend.onnx import from_onnx


def run(module, url):
    inputs, results = random_inputs(module), []
    for name, fuse in (("FuseOps", fuse_ops()), ("fusecost", fuse_by_cost(url, cautious=True, confidence=0.8))):
        machine = build(fuse(module))
        results.append(arrays(machine["main"](*inputs)))
        seconds = machine.time_evaluator("main", tvm.cpu(), number=1, repeat=10)(*inputs).min
        print(f"{name}: {seconds * 1000:.2f} ms")
    if not all(map(are_close, *results)):
        raise SystemExit("the results differ")
    print("the results agree")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("export", "run"))
    parser.add_argument("model", help="with fixed sizes")
    parser.add_argument("--url", default="http://127.0.0.1:8000", help="of `fusecost serve`")
    args = parser.parse_args()
    module = simplified(from_onnx(onnx.load(args.model)))
    if args.action == "export":
        traced = Traced(module["main"])
        print(json.dumps(traced.graph | {"fused": own_kernels(module, traced)}))
    else:
        run(module, args.url)


if __name__ == "__main__":
    main()
