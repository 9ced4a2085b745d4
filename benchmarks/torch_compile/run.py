"""Compares stock Inductor, no fusion, a simple rule and fusecost; see docs/results.md."""

import argparse
import gc
import json
import random
import sys
import time
from collections import Counter
from pathlib import Path
from statistics import geometric_mean, median

import torch
from blocks import BLOCKS, MODELS
from held_out import model_path, train_missing
from patterns import PATTERNS
from torch._inductor.codecache import PyCodeCache
from variants import variants

from fusecost.model.shipped import default_model
from fusecost.support.files import write_whole

SUITES = {"forward": BLOCKS, "training": BLOCKS, "models": MODELS, "patterns": PATTERNS}
SPENT = Counter()  # seconds


def timed(function, account):
    def wrapper(*arguments, **named):
        start = time.perf_counter()
        result = function(*arguments, **named)
        SPENT[account] += time.perf_counter() - start
        return result

    return wrapper


def time_generated_kernels():
    """Library calls such as matmul are not in these functions, and no fusion plan changes them."""
    for module in PyCodeCache.modules:
        for name, value in vars(module).items():
            if name.startswith("cpp_fused") and value.__name__ != "wrapper":
                setattr(module, name, timed(value, "kernels"))


def triton_seconds(function, inputs, training):
    """The host does not wait for a GPU's kernels, so only the device's own records tell their time."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as records:
        step(function, inputs, training)
    microseconds = sum(each.device_time_total for each in records.key_averages() if each.key.startswith("triton_"))
    if not microseconds:
        raise RuntimeError("PyTorch's profiler recorded no Triton kernel")
    return microseconds / 1e6


def step(function, inputs, training):
    with torch.set_grad_enabled(training):
        output = function(*inputs)
        if training:
            output.backward(output.detach())
        if inputs[0].is_cuda:
            torch.cuda.synchronize()
        return output


def enlarged(inputs, scale):
    """Each input is repeated along the batch: its first axis that is as long as the first input's first."""
    batch = len(inputs[0])
    return [torch.cat([each] * scale, each.shape.index(batch)) if batch in each.shape else each for each in inputs]


def measure(make, model, args):
    training, device = args.suite == "training", args.device
    torch.compiler.reset()
    torch.manual_seed(0)
    function, inputs = make()
    inputs = [value.to(device) for value in enlarged(inputs, args.scale)]
    if isinstance(function, torch.nn.Module):
        function.to(device).train(training)
    compiled, result = {}, {}
    for name, arguments in variants(model, device, args.tune).items():
        compiled[name] = torch.compile(function, dynamic=False, **arguments)
        output = step(compiled[name], inputs, training)
        result[name] = {"whole": [], "kernels": []}
        if not training:  # dropout makes training steps differ
            torch.testing.assert_close(output, step(function, inputs, training), rtol=2e-2, atol=2e-2)
    time_generated_kernels()
    gc.collect()
    gc.disable()
    for _ in range(args.rounds):
        for name in random.sample(list(compiled), len(compiled)):
            step(compiled[name], inputs, training)  # warms the caches
            SPENT.clear()
            timed(step, "whole")(compiled[name], inputs, training)
            if device == "cuda":
                SPENT["kernels"] = triton_seconds(compiled[name], inputs, training)
            for account in ("whole", "kernels"):
                result[name][account].append(SPENT[account])
    gc.enable()
    return result


def speedup(result, name, account):
    return median(stock / own for stock, own in zip(result["stock"][account], result[name][account]))


def report(results):
    names = [name for name in next(iter(results.values())) if name not in ("stock", "is_held_out")]
    columns = [(name, account) for account in ("kernels", "whole") for name in names]
    print(f"With torch {torch.__version__}:\n")
    print("| | ms | in kernels |", " | ".join(f"{account}: {name}" for name, account in columns), "|")
    print("|---" * (len(columns) + 3) + "|")
    for case, result in results.items():
        whole, kernels = (median(result["stock"][account]) for account in ("whole", "kernels"))
        speedups = " | ".join(f"{speedup(result, *column):.2f}" for column in columns)
        print(f"| {case} | {whole * 1000:.1f} | {kernels / whole:.0%} | {speedups} |")
    means = (geometric_mean(speedup(result, *column) for result in results.values()) for column in columns)
    print("| geometric mean | | |", " | ".join(f"{mean:.2f}" for mean in means), "|")
    if seen := [case for case, result in results.items() if not result.get("is_held_out", True)]:
        print("\nPlanned by the shipped model, which may have seen their families:", ", ".join(seen))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--folder", type=Path, required=True, help="keeps the held-out models and the raw timings")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--scale", type=int, default=1, help="times as large a batch, for a GPU")
    parser.add_argument("--tune", type=float, metavar="SECONDS", help="also compare a tuned compile")
    parser.add_argument("--cases", nargs="+")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--resume", action="store_true", help="keep the cases that the folder has timings of")
    parser.add_argument("--held-out", type=Path, help="another folder for the held-out models")
    parser.add_argument(
        "--no-training", action="store_true", help="use the shipped model where no held-out one is there"
    )
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    args.folder.mkdir(parents=True, exist_ok=True)
    cases, models = SUITES[args.suite], args.held_out or args.folder
    if not args.no_training:
        train_missing(models, args.device)
    path = args.folder / f"{args.suite}-{args.threads if args.device == 'cpu' else args.device}.json"
    results = json.loads(path.read_bytes()) if args.resume and path.exists() else {}
    for name in [name for name in args.cases or cases if name not in results]:
        held_out = model_path(name, models, args.device)
        model = str(held_out) if held_out.exists() else default_model(args.device)
        times = measure(cases[name][1], model, args)
        results[name] = times | {"is_held_out": held_out.exists()}
        write_whole(path, json.dumps(results).encode())
        print(f"measured {name}", file=sys.stderr)
    report(results)


if __name__ == "__main__":
    main()
