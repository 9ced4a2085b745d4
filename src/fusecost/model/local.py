"""The model and the device for the machine that a compiler's backend runs on."""

import logging
from dataclasses import replace
from typing import Any, NamedTuple

from fusecost.model.cost_model import CostModel
from fusecost.model.devices import are_threads_far
from fusecost.model.targets.device import Device
from fusecost.model.targets.local import local_device
from fusecost.model.targets.probe import widest_vectors
from fusecost.support import host
from fusecost.support.json_text import json_text


class Local(NamedTuple):
    model: CostModel | None  # predicting for this machine, if one was given
    device: dict[str, Any] | None  # as `Options.device` takes it, for a service
    cache_key: str  # the same on all machines of one kind


def for_this_cpu(model: CostModel | None, threads: int | None = None, vector_bytes: int | None = None) -> Local:
    """`model` is None where a service has it. One that cannot follow a CPU's rates stays as it is, with no probe."""
    if model and not model.follows_rates:
        return Local(model, None, "")
    try:
        device = local_device(threads, vector_bytes)
    except (MemoryError, RuntimeError) as error:  # the latter if threads cannot be started
        logging.getLogger("fusecost").warning("this machine could not be probed, so the model's own is used: %r", error)
        return Local(model, None, "")
    stated = device.to_json()
    return Local(model and model.on(stated), stated, _kind_of_machine(device))


def is_far(model: CostModel, threads: int) -> bool:
    """Whether this CPU is far from any that the model has timings of. It is as `for_this_cpu` has given it."""
    if model.target.compiler.gains_carry_over:
        return are_threads_far(threads, model.timed_devices)
    if not model.follows_rates:
        vector_bytes = min(widest_vectors(), model.target.device.vector_bytes)  # wider ones can run its code
        model = model.on({"cores": threads, "threads": threads, "vector_bytes": vector_bytes})
    return model.info.device_warning is not None


def _kind_of_machine(device: Device) -> str:
    """The processor stands for the rates, which no two probes measure alike.

    So a shared cache may give a plan that was made from another probe of such a processor. That is harmless: rates
    only price the plans that the rules allow, so they never decide a result, and ours are no truer than those.
    """
    return json_text([host.cpu_identity(), replace(device, rates={}).to_json()])
