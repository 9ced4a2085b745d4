"""For `fusecost profile` and `fusecost tune`: builds each candidate as one TVM kernel, and times it."""

import json
import random
import sys
from functools import lru_cache
from math import ceil
from time import perf_counter

import tvm
from relax_kernels import as_one_kernel
from schedules import build, random_inputs

LEAST_ROUNDS, MOST_ROUNDS, SECONDS = 2, 10, 0.1  # for candidates that are timed together
SAMPLE_US = 300  # a faster kernel is called several times in a row


class CannotFuse(Exception):
    pass


@lru_cache(maxsize=256)  # tuning asks about a kernel again beside each of its rivals
def built(graph_text):
    module = as_one_kernel(json.loads(graph_text))
    try:
        return module, build(module)
    except (MemoryError, OSError):  # which say nothing of the candidate
        raise
    except Exception as why:
        raise CannotFuse(why) from None


def sampler(graph):
    """A function that gives one time of it. TVM makes a warm call before each."""
    module, machine = built(json.dumps(graph))
    inputs = random_inputs(module)

    def time_us(calls):
        return machine.time_evaluator("main", tvm.cpu(), number=calls, repeat=1)(*inputs).min * 1e6

    calls = ceil(SAMPLE_US / max(time_us(1), 1))
    return lambda: time_us(calls)


def answers_to(candidates):
    """They take shuffled turns, so that the machine's drift meets all alike."""
    samplers = {}
    for candidate in candidates:
        try:
            samplers[candidate["id"]] = sampler(candidate["graph"])
        except CannotFuse as why:
            yield {"id": candidate["id"], "refused": str(why)}
        except Exception as error:  # no rule is learned from this
            yield {"id": candidate["id"], "error": repr(error)}
    samples, end = {job: [] for job in samplers}, perf_counter() + SECONDS
    for done in range(MOST_ROUNDS):
        if done < LEAST_ROUNDS or perf_counter() < end:
            for job in random.sample(list(samplers), len(samplers)):
                samples[job].append(samplers[job]())
    for job, times in samples.items():
        best, second = sorted(times)[:2]
        yield {"id": job, "time_us": best, "noise": (second / best - 1) / 2}


print(json.dumps({"fusecost": {"batches": True}}), flush=True)
for request in map(json.loads, sys.stdin):
    for candidates in request.get("batch", [[request]]):
        for answer in answers_to(candidates):
            print(json.dumps(answer), flush=True)
