"""Times a first compile, in a new process with empty caches, with and without fusecost's model."""

import os
import subprocess
import sys
import tempfile
import time
from statistics import median

ROUNDS = 3
OPTIONS = {"inductor": None, "fusecost": {"tune": 0}}


def compile_once(block, backend):
    import torch
    from blocks import BLOCKS
    from torch._inductor import compile_fx  # noqa: F401  (both backends load it; it is not ours to count)

    torch.set_num_threads(1)
    module, inputs = BLOCKS[block][1]()
    start = time.perf_counter()
    spent = {"planning": 0}
    if backend == "fusecost":
        from run import SPENT, timed

        from fusecost.compilers.planner import Planner

        Planner.__init__, Planner.decide = timed(Planner.__init__, "planning"), timed(Planner.decide, "planning")
        SPENT["planning"], spent = time.perf_counter() - start, SPENT  # our imports
    with torch.no_grad():
        torch.compile(module.eval(), backend=backend, dynamic=False, options=OPTIONS[backend])(*inputs)
    print(time.perf_counter() - start, spent["planning"])


def in_new_process(block, backend):
    with tempfile.TemporaryDirectory() as empty:
        cold = os.environ | {"TORCHINDUCTOR_CACHE_DIR": empty, "TMPDIR": empty}
        printed = subprocess.run([sys.executable, __file__, block, backend], env=cold, capture_output=True, check=True)
    return [float(number) for number in printed.stdout.split()[-2:]]


def main(block="llama"):
    runs = [(*in_new_process(block, "inductor"), *in_new_process(block, "fusecost")) for _ in range(ROUNDS)]
    for stock, _, ours, planning in runs:
        print(f"stock {stock:.1f} s, fusecost {ours:.1f} s, of which {planning:.2f} s to import, load and plan")
    print(f"median: {median(ours / stock for stock, _, ours, _ in runs):.2f}x,", end=" ")
    print(f"our own time {median(planning / stock for stock, _, _, planning in runs):.1%} of stock's")


if __name__ == "__main__":
    (compile_once if len(sys.argv) == 3 else main)(*sys.argv[1:])
