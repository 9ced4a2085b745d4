"""The models that ship with the package, and which of them is the default."""

import logging
from functools import lru_cache
from pathlib import Path

from fusecost.model.targets.registry import built_in_compilers, compiler_for_device
from fusecost.model.targets.target import Target
from fusecost.support.errors import show

SHIPPED = Path(__file__).parent.parent / "data" / "models"
SUFFIX = ".model"
DEFAULT_MODEL = "inductor-cpu"


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob(f"*{SUFFIX}"))


def default_model(subject: str | Target) -> str:
    """The shipped model for a data set's target, or for the kind of device that a graph is `compiled_for`."""
    if isinstance(subject, Target):
        if subject.name in shipped_names():
            return subject.name
        return subject.compiler.default_model or _stand_in_for(subject.description.get("compiler") or subject.name)
    if compiler := compiler_for_device(subject):
        return compiler.default_model
    if not subject:
        return DEFAULT_MODEL
    models = (each.default_model for each in built_in_compilers() if subject in each.stands_in_for)
    return _stand_in_for(subject, next(models, DEFAULT_MODEL))


@lru_cache(maxsize=64)  # so that it is said once
def _stand_in_for(subject: str, model: str = DEFAULT_MODEL) -> str:
    logging.getLogger("fusecost").warning("no shipped model is for %s, so %s is used", show(subject), model)
    return model
