"""Runs a benchmark from the project's root, and stores what it prints: `record.py NAME SCRIPT [ARGUMENT...]`."""

import json
import shlex
import subprocess
import sys
from datetime import date
from pathlib import Path

import fusecost
from fusecost.model.shipped import shipped_names
from fusecost.support.host import cpu_name

STORED = Path(__file__).with_name("stored")
ROOT = Path(__file__).parents[2]


def shipped_digests():
    return {name: fusecost.load_model(name).info.digest for name in shipped_names()}


def store(name, words, output):
    origin = {"command": shlex.join(["python", *words]), "date": str(date.today()), "device": cpu_name()}
    record = origin | {"models": shipped_digests(), "output": output.splitlines()}
    (STORED / f"{name}.json").write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    name, *words = sys.argv[1:]
    run = subprocess.run([sys.executable, *words], cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True)
    store(name, words, run.stdout)
