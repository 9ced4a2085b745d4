"""The model and the device for the machine that a compiler's backend runs on."""

import json
import logging
from typing import Any, NamedTuple

from fusecost.model.cost_model import CostModel
from fusecost.targets.local import local_device


class Local(NamedTuple):
    model: CostModel | None  # predicting for this machine, if one was given
    device: dict[str, Any] | None  # as `Options.device` takes it, for a service
    cache_key: str  # covers all that the model's predictions take from this machine


def for_this_cpu(model: CostModel | None, threads: int | None = None, vector_bytes: int | None = None) -> Local:
    """`model` is None where a service has it. One that cannot follow a CPU's rates stays as it is, with no probe."""
    if model and not model.follows_rates:
        return Local(model, None, "")
    try:
        device = local_device(threads, vector_bytes).to_json()
    except (MemoryError, RuntimeError) as error:  # the latter if threads cannot be started
        logging.getLogger("fusecost").warning("this machine could not be probed, so the model's own is used: %r", error)
        return Local(model, None, "")
    return Local(model and model.on(device), device, json.dumps(device))
