"""A made-up runner that takes batches. A graph's time is the size of its set, so tests can see who ran together."""

import json
import sys


def say(document):
    print(json.dumps(document), flush=True)


device, fatal_op = sys.argv[1:]
say({"fusecost": {"batches": True, "machine": {"device": device}}})
for request in map(json.loads, sys.stdin):
    for candidates in request.get("batch", [[request]]):
        ops = {each["id"]: [node["op"] for node in each["graph"]["nodes"]] for each in candidates}
        for number in ops:
            say({"fusecost": {"working_on": [number]}})
            if fatal_op in ops[number]:
                sys.exit(f"cannot build {fatal_op}")
        for number in reversed(ops):
            is_refused = "Conv" in ops[number] and len(ops[number]) > 1
            say({"id": number} | ({"refused": "no"} if is_refused else {"time_us": len(ops), "reference_us": 7}))
