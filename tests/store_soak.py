"""Sends timings to two replicas on PostgreSQL, while they and the database are killed at random.

python tests/store_soak.py SECONDS
"""

import random
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import NamedTuple

import httpx
import psutil
from conftest import free_port
from helpers import chain_of
from postgres import running_postgres

from fusecost.store.database import Database
from fusecost.store.pulling import pull
from fusecost.training.dataset import read_dataset

SENDERS, ROWS = 3, 20
GRAPH = chain_of(["a", "b"])


class Outcome(NamedTuple):
    acknowledged: int
    lost: int
    doubled: int
    kills: int
    retries: int
    repeats: int  # batches that had been stored, though their answer never came


class Replica:
    def __init__(self, store):
        self._port, self._store = free_port(), store
        self.url = f"http://127.0.0.1:{self._port}"
        self.start()

    def start(self):
        command = [sys.executable, "-m", "fusecost", "serve", "--port", str(self._port), "--store", self._store]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)

    def await_service(self):
        """Until it has stored something, so that the next kill finds it at work."""
        probe = {"dataset": "probe", "graph": GRAPH, "timings": [{"nodes": ["a"], "time_us": 1}]}
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if httpx.post(f"{self.url}/v1/timings", json=probe, timeout=60).is_success:
                    return
            time.sleep(0.2)
        raise TimeoutError(f"{self.url} does not come back")

    def kill(self, is_whole):
        """Its own process alone leaves the one that writes to finish, with nobody to tell."""
        children = psutil.Process(self.process.pid).children(recursive=True) if is_whole else []
        for process in (self.process, *children):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()


def send(replicas, sender, stop):
    """Each time is sent in one batch only. A batch is tried on any replica until it is acknowledged."""
    rng, acknowledged, tally = random.Random(sender), [], Counter()
    with httpx.Client(timeout=60) as http:
        for number in count():
            if stop.is_set():
                return acknowledged, tally
            times = [1 + (number * SENDERS + sender) * ROWS + row for row in range(ROWS)]
            rows = [{"nodes": ["a", "b"], "time_us": time_us} for time_us in times]
            body = {"dataset": "soak", "id": f"{sender} {number}", "graph": GRAPH, "timings": rows}
            while True:
                with suppress(httpx.TransportError):
                    answer = http.post(f"{rng.choice(replicas).url}/v1/timings", json=body)
                    if answer.is_success:
                        break
                    assert answer.status_code == 503, answer.text
                tally["retries"] += 1
                time.sleep(0.02)
            acknowledged += times
            tally["repeats"] += answer.json()["repeated"]


def soak(server, seconds, least_kills=3):
    store, rng, stop, kills = server.new_database(), random.Random(0), Event(), 0
    replicas = [Replica(store), Replica(store)]  # at once, so that they race to make the tables
    with ThreadPoolExecutor(SENDERS) as pool:
        try:
            for replica in replicas:
                replica.await_service()
            senders = [pool.submit(send, replicas, sender, stop) for sender in range(SENDERS)]
            end = time.monotonic() + seconds
            while time.monotonic() < end or kills < least_kills:
                time.sleep(rng.uniform(0.1, 0.8))
                replica, kills = rng.choice(replicas), kills + 1
                if kills % 3 == 0:
                    server.crash()
                    server.start()
                else:
                    replica.kill(is_whole=kills % 3 == 1)
                    replica.start()
                replica.await_service()
            stop.set()
            sent = [sender.result(120) for sender in senders]
        finally:
            stop.set()
            for replica in replicas:
                replica.kill(is_whole=True)
    with TemporaryDirectory() as scratch, closing(Database(store)) as database:
        pull(database, "soak", folder := Path(scratch, "soak"))
        stored = Counter(timing.time_us for timing in read_dataset(folder).timings())
    wanted, tally = (
        Counter(time_us for times, _ in sent for time_us in times),
        sum((each for _, each in sent), Counter()),
    )
    return Outcome(
        wanted.total(), (wanted - stored).total(), (stored - wanted).total(), kills, tally["retries"], tally["repeats"]
    )


if __name__ == "__main__":
    with running_postgres() as own_server:
        print(soak(own_server, float(sys.argv[1])))
