"""Does a slice of the work that needs a GPU, the most valuable first. Run it again to go on; see docs/gpu.md."""

import argparse
import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path
from time import monotonic

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PACKED = ROOT / "build" / "gpu"  # what `pack` writes
PACKAGES = [] if find_spec("fusecost") else [str(PACKED / "packages")]  # an installed copy is the fresher one
NEEDED = ("torch", "pytest", "transformers")
MINUTE = 60
SCALE = 32  # of the benchmark's batches; at the CPU's sizes, a GPU's time is all in launches

sys.path[1:1] = PACKAGES

from filelock import FileLock, Timeout  # noqa: E402
from slices import GRACE_SECONDS, Step, run_slice  # noqa: E402


def all_steps(args: argparse.Namespace) -> list[Step]:
    """In order of worth. The shares add up to about 45 minutes."""
    python = sys.executable

    def benchmark(suite: str, minutes: float) -> Step:
        command = [python, ROOT / "benchmarks/torch_compile/run.py", suite, "--device", args.device, "--resume"]
        command += ["--folder", args.folder / "benchmark", "--held-out", PACKED / "held-out", "--no-training"]
        command += ["--scale", SCALE if args.device == "cuda" else 1]
        return Step(suite, command, minutes * MINUTE)

    def timings(name: str, minutes: float) -> Step:
        command = [python, HERE / f"{name}.py", args.folder / name, "--device", args.device, "--workers", args.workers]
        return Step(name, [*command, "--keep-going"] if args.keep_going else command, minutes * MINUTE)

    tests = [
        python,
        "-m",
        "pytest",
        ROOT / "tests/compilers/inductor/test_on_device.py",
        "--noconftest",
        "--show-capture=no",
        "-q",
    ]
    return [
        Step("tests", tests if args.keep_going else [*tests, "--exitfirst"]),
        benchmark("forward", 7),
        benchmark("patterns", 4),
        timings("pairs", 9),
        timings("kinds", 6),
        timings("regions", 9),
        benchmark("training", 6),
        benchmark("models", 2),
    ]


def environment(device: str) -> dict[str, str]:
    paths = [*PACKAGES, os.environ.get("PYTHONPATH", "")]
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "PYTHONUNBUFFERED": "1",
        "FUSECOST_TEST_DEVICE": device,
        "HF_HUB_OFFLINE": "1",
        "TORCHINDUCTOR_WORKER_START": "spawn",  # CUDA does not survive a fork
    }


def machine(device: str) -> str:
    if missing := [name for name in NEEDED if not find_spec(name)]:
        sys.exit(f"this needs {' and '.join(missing)}; see docs/gpu.md")
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} sees no GPU; `--device cpu` rehearses the steps without one")
    return f"{torch.cuda.get_device_name() if device == 'cuda' else 'CPU'}, torch {torch.__version__}"


def main() -> int:
    start = monotonic()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for all results, the log and the progress")
    parser.add_argument("--minutes", type=float, default=9, help="of this slice, in all (default: 9)")
    parser.add_argument("--only", nargs="+", metavar="STEP")
    parser.add_argument("--keep-going", action="store_true", help="past a step or a candidate that fails")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--workers", type=int, help="that compile side by side (default: up to 16; 1 on the CPU)")
    args = parser.parse_args()
    args.workers = args.workers or (min(os.cpu_count() or 1, 16) if args.device == "cuda" else 1)
    steps = {step.name: step for step in all_steps(args)}
    if unknown := set(args.only or ()) - steps.keys():
        parser.error(f"there is no step {min(unknown)!r}, only {', '.join(steps)}")
    chosen = [steps[name] for name in args.only or steps]
    here, record = machine(args.device), args.folder / "machine.txt"
    if record.exists() and record.read_text() != here:
        sys.exit(f"{args.folder} holds results of {record.read_text()}, and this is {here}; use another folder")
    args.folder.mkdir(parents=True, exist_ok=True)
    record.write_text(here)
    for ending in (signal.SIGTERM, signal.SIGHUP):  # like Ctrl-C, so that the running step ends too
        signal.signal(ending, signal.default_int_handler)
    seconds = args.minutes * MINUTE - GRACE_SECONDS - (monotonic() - start)
    try:
        with FileLock(args.folder / ".lock", timeout=0):
            return run_slice(chosen, args.folder, seconds, environment(args.device), args.keep_going)
    except Timeout:
        sys.exit(f"another run is writing to {args.folder}")
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
