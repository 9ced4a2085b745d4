"""Times every group of the shipped regions again, with Inductor's usual autotuning, and writes them as a data set."""

import argparse
import gzip
import json
import random
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from timing_step import run_step

from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.subgraph import extract
from fusecost.measure.protocol import Answer
from fusecost.measure.runner import Runner
from fusecost.model.shipped import default_model
from fusecost.readers.graph_json import graph_to_json
from fusecost.readers.loading import read_document
from fusecost.support.errors import InputError
from fusecost.support.files import write_whole

TIMINGS = Path(__file__).resolve().parents[2] / "data" / "timings"
REGION_SECONDS = 3600  # most of which may be a wait for its turn on the GPU

Region = dict[str, Any]  # a line of regions.jsonl


def lines_of(path: Path) -> list[Any]:
    return list(map(json.loads, gzip.decompress(path.read_bytes()).splitlines())) if path.exists() else []


def key_of(region: Region) -> tuple[str, ...]:
    return region["graph"], *region["nodes"]


def save(folder: Path, regions: Sequence[Region]) -> None:
    """The regions go last, since they say what is done."""
    rows = [
        f"{region['graph']},{' '.join(group['nodes'])},{group['time_us']},{batch}\n"
        for batch, region in enumerate(regions, start=1)
        for group in region["groups"]
    ]
    write_whole(folder / "timings.csv", "".join(["graph,nodes,time_us,batch\n", *rows]).encode())
    lines = "".join(json.dumps(region) + "\n" for region in regions)
    write_whole(folder / "regions.jsonl.gz", gzip.compress(lines.encode(), compresslevel=1))


def retime(source: Path, folder: Path, runners: Sequence[Runner], keeps_going: bool) -> None:
    documents = {document["name"]: document for document in lines_of(source / "graphs.jsonl.gz")}
    every, done = lines_of(source / "regions.jsonl.gz"), lines_of(folder / "regions.jsonl.gz")
    random.Random(0).shuffle(every)  # so that any first part is a fair sample
    finished = set(map(key_of, done))
    idle: SimpleQueue[Runner] = SimpleQueue()

    def time(region: Region) -> dict[int, Answer]:
        graph = read_document(documents[region["graph"]]).bind()
        number = dataflow_of(graph).number
        parts = [extract(graph, [number[name] for name in group["nodes"]]) for group in region["groups"]]
        runner = idle.get()
        try:
            return runner.time([dict(enumerate(map(graph_to_json, parts)))], REGION_SECONDS)
        finally:
            idle.put(runner)

    pool = ThreadPoolExecutor(len(runners))
    try:
        target, *_ = pool.map(lambda runner: runner.describe().target, runners)
        _begin(source, folder, {"name": folder.name} | target)
        for runner in runners:
            idle.put(runner)
        running = {pool.submit(time, region): region for region in every if key_of(region) not in finished}
        for future in as_completed(running):
            region, answers = running[future], future.result()
            times = {job: answer.time_us for job, answer in answers.items() if answer.time_us}
            if len(times) == len(region["groups"]):
                groups = [group | {"time_us": round(times[job], 3)} for job, group in enumerate(region["groups"])]
                done.append(region | {"groups": groups})
                save(folder, done)
                print(f"{len(done)} of {len(every)} regions")
                continue
            why = next((answer.failed for answer in answers.values() if answer.failed), "it took too long")
            problem = f"a group of {region['graph']} failed: {why}"
            if not keeps_going:
                raise InputError(problem)
            print(problem)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _begin(source: Path, folder: Path, target: dict[str, Any]) -> None:
    path = folder / "target.json"
    if path.exists():
        if json.loads(path.read_bytes()) != json.loads(json.dumps(target)):
            raise InputError(f"{path} is of another machine; use another folder")
        return
    if folder.exists() and (folder / "timings.csv").exists():
        raise InputError(f"{folder} holds timings but no target.json; use another folder")
    folder.mkdir(parents=True, exist_ok=True)
    write_whole(folder / "graphs.jsonl.gz", (source / "graphs.jsonl.gz").read_bytes())
    write_whole(path, json.dumps(target).encode())


def main(args: argparse.Namespace, runners: list[Runner]) -> None:
    retime(TIMINGS / default_model(args.device), args.folder, runners, args.keep_going)


if __name__ == "__main__":
    run_step(main, __doc__)
