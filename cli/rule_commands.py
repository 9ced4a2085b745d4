"""The command that shows a model's learned rules."""

from argparse import Namespace

from fusecost.model.storage import load_model
from fusecost.search.legality.rule_files import as_toml
from fusecost.support.errors import InputError, show


def rules(args: Namespace) -> int:
    model = load_model(args.model)
    if model.target.learned_rules is None:
        raise InputError(f"{show(model.info.name)} has learned no rules; it has those named {show(model.info.rules)}")
    print(as_toml(model.target.learned_rules), end="")
    return 0
