"""The models and rule sets that a service offers. A request can name one, but never a path."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fusecost.graph.errors import InputError, show
from fusecost.graph.types import Graph
from fusecost.model.cost_model import CostModel
from fusecost.model.storage import DEFAULT_MODEL, default_model, load_model, shipped_names
from fusecost.search.options import Options
from fusecost.search.rules.registry import BUILT_IN, load_rules
from fusecost.service.problems import NotFoundError


class Catalog:
    def __init__(self, names_or_paths: Sequence[str], rule_files: Sequence[str] = ()) -> None:
        """The first of these is the default. They hide shipped models of the same name."""
        self.models: dict[str, CostModel] = {}
        for model in map(load_model, names_or_paths):
            if self.models.setdefault(model.info.name, model).info != model.info:
                raise InputError(f"two models are named {show(model.info.name)}; train one with another --name")
        for name in (DEFAULT_MODEL, *shipped_names()):
            self.models.setdefault(name, load_model(name))
        self.default, self._is_default_given = next(iter(self.models.values())), bool(names_or_paths)
        self._rules = {Path(path).stem: load_rules(path) for path in rule_files}
        if len(self._rules.keys() - BUILT_IN.keys()) < len(rule_files):
            raise InputError("a rule set goes by its file's name, so each must differ from the others and the built-in")

    def with_rules(self, options: Options) -> Options:
        return replace(options, rules=self._rules[options.rules]) if options.rules in self._rules else options

    def find(self, name_or_digest: str | None, graph: Graph) -> CostModel:
        if name_or_digest is None:
            return self.default if self._is_default_given else self.models[default_model(graph)]
        for model in self.models.values():
            if name_or_digest in (model.info.name, model.info.digest):
                return model
        raise NotFoundError(
            "unknown-model", f"unknown model {show(name_or_digest)}; there are {', '.join(self.models)}"
        )
