"""The processor time in the pass, as a share of that of XLA's own compile, on one core with the shipped model."""

import os
import sys
from statistics import median
from time import process_time

from programs import PROGRAMS, Unavailable
from variants import Variants

COMPILES = 3


def main(names: list[str]) -> None:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    shares = []
    for name in names or [name for name, program in PROGRAMS.items() if program.is_benchmark]:
        try:
            variants = Variants(*PROGRAMS[name].build(1), "xla-cpu", process_time)
        except Unavailable as error:
            print(f"skipped {name}: {error}", file=sys.stderr)
            continue
        pairs = [(variants.stock().seconds, variants.fusecost().pass_seconds) for _ in range(COMPILES)]
        stock, ours = map(min, zip(*pairs))
        shares.append(ours / stock)
        print(f"{name}: {ours * 1000:.0f} ms in the pass, {shares[-1]:.1%} of {stock:.2f} s", flush=True)
    print(f"of {len(shares)} programs: a median of {median(shares):.1%}, and {max(shares):.1%} at worst")


if __name__ == "__main__":
    main(sys.argv[1:])
