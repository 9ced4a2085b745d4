"""Two threads of one process against two processes, on two cores. Each plans, or scores, a graph of its own."""

import multiprocessing
import threading
from statistics import median
from time import perf_counter

import graphs

import fusecost

NODES, ROUNDS = 5000, 5


def plan(graph, _):
    fusecost.plan(graph)


def score(graph, candidates):
    fusecost.score(graph, candidates)


def work(job, barrier, graph, candidates):
    job(graph, candidates)  # or a forked process would be timed copying its pages
    barrier.wait()
    job(graph, candidates)
    barrier.wait()


def seconds(job, inputs, worker, barrier):
    workers = [worker(target=work, args=(job, barrier, *each)) for each in inputs]
    for each in workers:
        each.start()
    barrier.wait()
    start = perf_counter()
    barrier.wait()
    taken = perf_counter() - start
    for each in workers:
        each.join()
    return taken


def prepared(seed):
    """A graph that has been read and encoded, and runs of its nodes."""
    graph = fusecost.load_graph(graphs.layers(NODES, seed))
    names = [node.name for node in graph.nodes]
    runs = [{"nodes": names[start : start + size]} for size in range(2, 6) for start in range(len(names) - size)]
    return graph, [run for run, its in zip(runs, fusecost.score(graph, runs)) if its.legal]


def main():
    inputs, forking = [prepared(0), prepared(1)], multiprocessing.get_context("fork")
    ways = (threading.Thread, threading.Barrier(3)), (forking.Process, forking.Barrier(3))
    for job in (plan, score):
        rounds = [[seconds(job, inputs, *way) for way in ways] for _ in range(ROUNDS)]
        threads, processes = map(median, zip(*rounds))
        ratio = median(ours / theirs for ours, theirs in rounds)
        print(f"{job.__name__}: threads take {threads:.2f} s, {ratio:.2f}x the {processes:.2f} s of processes")


if __name__ == "__main__":
    main()
