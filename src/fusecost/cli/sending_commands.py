"""The command that sends a data set to a service."""

from argparse import Namespace
from collections import Counter

from tqdm import tqdm

from fusecost.cli.output import note, warn
from fusecost.cli.remote import writing_to
from fusecost.service.sending import losses, parcels
from fusecost.support.prose import counted
from fusecost.training.dataset import read_dataset


def send(args: Namespace) -> int:
    dataset = read_dataset(args.dataset)
    unstated = ("codegen", "rules") if dataset.is_compiler_open else ()
    target = {key: value for key, value in dataset.target.description.items() if key not in unstated}
    for line in dataset.notes():
        note(line)
    warn(losses(dataset))
    stored, repeated, rejected = 0, 0, Counter[str]()
    with writing_to(args.url) as client:
        for graph, timings, pairs in tqdm(parcels(dataset), unit=" requests", disable=None):
            receipt = client.send_timings(args.name, graph, timings, pairs=pairs, target=target)
            stored += receipt["stored"]
            repeated += len(timings + pairs) - len(receipt["rejected"]) - receipt["stored"]
            rejected.update(each["why"] for each in receipt["rejected"])
    warn(f"the service rejected {counted(count, 'row')}: {why}" for why, count in rejected.most_common(5))
    note(f"stored {counted(stored, 'row')} in {args.name}" + (f", which already had {repeated:,}" if repeated else ""))
    return 2 if rejected else 0
