"""A model with its file, which is how it goes to another process."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from fusecost.model.cost_model import CostModel
from fusecost.model.storage import ModelFile, parse_model


class Served(NamedTuple):
    model: CostModel
    file: ModelFile

    @staticmethod
    @lru_cache(maxsize=4)
    def of(file: ModelFile, name: str | None = None) -> "Served":
        """A promoted model goes by the `name` that it was promoted as."""
        model = parse_model(*file)
        return Served(
            model if name in (None, model.info.name) else replace(model, info=replace(model.info, name=str(name))), file
        )

    @property
    def path(self) -> Path:
        return self.file[0]
