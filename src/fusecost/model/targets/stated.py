"""The ways in which a caller may state a device."""

import re
from collections.abc import Mapping
from typing import Any

from fusecost.model.targets.device import Device
from fusecost.support.errors import InputError, show
from fusecost.support.json_text import parse_json

_LOCAL = re.compile(r"local(?::(\d{1,9}))?")


def stated_device(stated: Any) -> dict[str, Any]:
    """The checked fields of a Device, a dict, its JSON, or `local` or `local:THREADS` for this machine."""
    if isinstance(stated, Device):
        return {"rates": {}} | stated.to_json()
    if isinstance(stated, str) and (local := _LOCAL.fullmatch(stated)):
        from fusecost.model.targets.local import local_device  # a plain plan does not wait for the probe's imports

        return local_device(int(local[1]) if local[1] else None).to_json()
    if isinstance(stated, str) and stated.lstrip().startswith("{"):
        try:
            stated = parse_json(stated)
        except InputError as error:
            raise InputError(f"device: {error}") from None
    if not isinstance(stated, Mapping):
        raise InputError(f"device must be local, local:THREADS or a JSON object, not {show(stated)}")
    fields = dict(stated)
    checked: dict[str, Any] = {"rates": {}} | Device().with_stated(fields, "device").to_json()
    return {name: checked[name] for name in fields}
