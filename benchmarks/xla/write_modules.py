"""Compiles each program at each scale and writes XLA's optimised module as OUT/<library>.<name>-<scale>.hlo."""

import argparse
import sys
from pathlib import Path

import jax
from optimised import optimised_text
from programs import PROGRAMS, Program, Unavailable


def write_module(program: Program, scale: float, path: Path) -> None:
    jax.config.update("jax_disable_most_optimizations", True)  # a builder compiles hundreds of ops to run each once
    function, arguments = program.build(scale)
    jax.config.update("jax_disable_most_optimizations", False)
    text = optimised_text(function, arguments)
    # A file that exists is never written again, so it must appear whole.
    partial = path.with_suffix(".partial")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--scales", type=float, nargs="+", default=[0.6, 1, 1.7])
    parser.add_argument("--only", nargs="+", choices=PROGRAMS, default=list(PROGRAMS), metavar="NAME")
    options = parser.parse_args()
    labels = {f"{scale:g}".replace(".", ""): scale for scale in options.scales}
    if min(options.scales) <= 0:
        parser.error("scales must be above 0")
    if len(labels) < len(set(options.scales)):
        parser.error("two of the scales differ only by their dot, and would share a file")

    options.out.mkdir(parents=True, exist_ok=True)
    failures = 0
    for name in options.only:
        program = PROGRAMS[name]
        for label, scale in labels.items():
            path = options.out / f"{program.library}.{name}-{label}.hlo"
            if path.exists():
                continue
            try:
                write_module(program, scale, path)
                print(f"wrote {path.name}", flush=True)
            except Unavailable as error:
                print(f"skipped {path.name}: {error}", file=sys.stderr)
            except Exception as error:  # a library can fail in any way on a JAX that it was not written for
                failures += 1
                reason = str(error).partition("\n")[0]
                print(f"failed {path.name}: {type(error).__name__}: {reason}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
