"""Compares stock Inductor, no fusion, a simple rule and fusecost on the CPU; see docs/torch-compile.md."""

import argparse
import gc
import json
import random
import time
from collections import Counter
from pathlib import Path
from statistics import geometric_mean, median

import torch
from blocks import BLOCKS, MODELS
from patterns import PATTERNS
from torch._inductor.codecache import PyCodeCache
from variants import variants

import fusecost

TIMINGS = sorted((Path(__file__).parents[2] / "data" / "timings").glob("inductor-cpu*"))
SUITES = {"forward": BLOCKS, "training": BLOCKS, "models": MODELS, "patterns": PATTERNS}
FOLDS = 4
SPENT = Counter()  # seconds


def held_out_models(folder):
    """For each case, a model that never saw its families. Cases that share a family share a model."""
    from fusecost.training.fitting import fit  # cold.py counts this file's imports as ours
    from fusecost.training.sources import read_samples

    related = []
    for name, (families, _) in (BLOCKS | MODELS | PATTERNS).items():
        joined = {f"case {name}", *families.split()}
        related = [joined.union(*(s for s in related if s & joined)), *(s for s in related if not s & joined)]
    models, samples = {}, None
    for fold in range(FOLDS):
        members, path = set().union(*related[fold::FOLDS]), folder / f"fold{fold}.model"
        if not path.exists():
            samples = samples or read_samples(TIMINGS)
            fusecost.save_model(fit(samples.select(~samples.in_families(sorted(members)))), path)
        models |= {member.removeprefix("case "): str(path) for member in members if member.startswith("case ")}
    return models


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


def step(function, inputs, training):
    with torch.set_grad_enabled(training):
        output = function(*inputs)
        if training:
            output.backward(output.detach())
        return output


def measure(make, model, training, rounds):
    torch.compiler.reset()
    torch.manual_seed(0)
    function, inputs = make()
    if isinstance(function, torch.nn.Module):
        function.train(training)
    compiled, result = {}, {}
    for name, arguments in variants(model).items():
        compiled[name] = torch.compile(function, dynamic=False, **arguments)
        output = step(compiled[name], inputs, training)
        result[name] = {"whole": [], "kernels": []}
        if not training:  # dropout makes training steps differ
            torch.testing.assert_close(output, step(function, inputs, training), rtol=2e-2, atol=2e-2)
    time_generated_kernels()
    gc.collect()
    gc.disable()
    for _ in range(rounds):
        for name in random.sample(list(compiled), len(compiled)):
            step(compiled[name], inputs, training)  # warms the caches
            SPENT.clear()
            timed(step, "whole")(compiled[name], inputs, training)
            for account in ("whole", "kernels"):
                result[name][account].append(SPENT[account])
    gc.enable()
    return result


def speedup(result, name, account):
    return median(stock / own for stock, own in zip(result["stock"][account], result[name][account]))


def report(results):
    names = ["no fusion", "rule", "fusecost", "stock again"]
    columns = [(name, account) for account in ("kernels", "whole") for name in names]
    print("| | ms | in kernels |", " | ".join(f"{account}: {name}" for name, account in columns), "|")
    print("|---" * (len(columns) + 3) + "|")
    for case, result in results.items():
        whole, kernels = (median(result["stock"][account]) for account in ("whole", "kernels"))
        speedups = " | ".join(f"{speedup(result, *column):.2f}" for column in columns)
        print(f"| {case} | {whole * 1000:.1f} | {kernels / whole:.0%} | {speedups} |")
    means = (geometric_mean(speedup(result, *column) for result in results.values()) for column in columns)
    print("| geometric mean | | |", " | ".join(f"{mean:.2f}" for mean in means), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--folder", type=Path, required=True, help="keeps the held-out models and the raw timings")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--cases", nargs="+")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    models, cases = held_out_models(args.folder), SUITES[args.suite]
    results = {
        name: measure(cases[name][1], models[name], args.suite == "training", args.rounds)
        for name in args.cases or cases
    }
    (args.folder / f"{args.suite}-{args.threads}.json").write_text(json.dumps(results))
    report(results)


if __name__ == "__main__":
    main()
