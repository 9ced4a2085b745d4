"""The models that a service offers. A request can name one, but never a path."""

from collections.abc import Sequence

from fusecost.graph.errors import InputError, show
from fusecost.model.cost_model import CostModel
from fusecost.model.storage import DEFAULT_MODEL, load_model, shipped_names
from fusecost.service.problems import NotFoundError


class Catalog:
    def __init__(self, names_or_paths: Sequence[str]) -> None:
        """The first of these is the default. They hide shipped models of the same name."""
        self.models: dict[str, CostModel] = {}
        for model in map(load_model, names_or_paths):
            if self.models.setdefault(model.info.name, model).info != model.info:
                raise InputError(f"two models are named {show(model.info.name)}; train one with another --name")
        for name in (DEFAULT_MODEL, *shipped_names()):
            self.models.setdefault(name, load_model(name))
        self.default = next(iter(self.models.values()))

    def find(self, name_or_digest: str | None) -> CostModel:
        if name_or_digest is None:
            return self.default
        for model in self.models.values():
            if name_or_digest in (model.info.name, model.info.digest):
                return model
        raise NotFoundError(
            "unknown-model", f"unknown model {show(name_or_digest)}; there are {', '.join(self.models)}"
        )
