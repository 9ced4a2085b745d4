"""The models and rule sets that a service offers. A request can name one, but never a path."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fusecost.model.cost_model import CostModel
from fusecost.model.shipped import DEFAULT_MODEL, SUFFIX, default_model, shipped_names
from fusecost.model.storage import model_path, read_model
from fusecost.search.legality.rule_files import load_rules
from fusecost.search.options import Options
from fusecost.service.logs import log
from fusecost.service.problems import ProblemError
from fusecost.service.served import Served
from fusecost.service.settings import Settings
from fusecost.support.errors import InputError, show

if TYPE_CHECKING:
    from fusecost.service.promoted import Promoted

MAX_RETIRED = 4  # replaced models that still answer to their digests, so that no search under way fails


class Catalog:
    def __init__(self, settings: Settings, promoted: "Promoted | None" = None) -> None:
        self._promoted, self._first = promoted, next(iter(settings.model), None)
        self._folder = Path(settings.model_dir) if settings.model_dir else None
        if self._folder and not self._folder.is_dir():
            raise InputError(f"there is no folder {self._folder} to take models from")
        self._awaited = {name for name in settings.model if promoted and self._is_only_a_name(name)}
        self._given = [self._path_of(name) for name in settings.model if name not in self._awaited]
        self._shipped = [model_path(name) for name in (DEFAULT_MODEL, *shipped_names())]
        self._stamps = {path: _stamp(path) for path in (*self._given, *self._shipped)}
        self._served = {path: self._load(path) for path in self._stamps}
        infos = {self._served[path].model.info for path in self._given}
        if len(infos) > len(names := {info.name for info in infos}):
            raise InputError(f"two of the models {show(sorted(names))} have one name; train one with another --name")
        self._retired: list[Served] = []
        self._index: dict[str, Served] = {}
        self._named: dict[str, Served] = {}  # the promoted ones in the index
        self.models: list[CostModel] = []  # that a name leads to
        self._announced: list[dict[str, Any]] = []
        self._publish()
        self.refresh()
        self._rules = {Path(path).stem: load_rules(path) for path in settings.rules}
        if len(self._rules) < len(settings.rules):
            raise InputError("a rule set goes by its file's name, so each file's must differ from the others")

    def _path_of(self, name_or_path: str) -> Path:
        in_folder = self._folder and self._folder / f"{name_or_path}{SUFFIX}"
        return in_folder if in_folder and in_folder.is_file() else model_path(name_or_path)

    def _is_only_a_name(self, given: str) -> bool:
        """Then a model may yet be promoted as it."""
        return not self._path_of(given).is_file() and Path(given).name == given and not given.endswith(SUFFIX)

    def _load(self, path: Path) -> Served:
        """With a store, a file in the folder goes by its own name, so that it cannot take another model's place."""
        is_in_folder = path not in (*self._given, *self._shipped)
        return Served.of(read_model(path), path.stem if self._promoted and is_in_folder else None)

    @property
    def _live(self) -> dict[str, Served]:
        return self._promoted.by_name if self._promoted else {}

    @property
    def default(self) -> Served | None:
        """None while it is yet to be promoted."""
        return self._in_memory(None)

    def with_rules(self, options: Options) -> Options:
        return replace(options, rules=self._rules[options.rules]) if options.rules in self._rules else options

    def find(self, name_or_digest: str | None, device: str = "") -> Served:
        if served := self._if_any(name_or_digest, device):
            return served
        names, wanted = ", ".join(model.info.name for model in self.models), name_or_digest or self._first
        why = (
            f"no model is promoted as {show(wanted)} yet"
            if wanted in self._awaited
            else f"unknown model {show(wanted)}"
        )
        raise ProblemError(404, "unknown-model", f"{why}; there are {names}")

    def live_for(self, asked: str | None, dataset: str, device: str) -> Served | None:
        """The model whose predictions these timings test."""
        return self._if_any(asked, device) if asked else self._named.get(dataset) or self._in_memory(None, device)

    def must_be_read(self, name_or_digest: str | None) -> bool:
        """Whether finding it would wait for the store."""
        if self._promoted is None or name_or_digest is None or name_or_digest in self._index:
            return False
        return self._promoted.must_be_read(name_or_digest)

    def _if_any(self, name_or_digest: str | None, device: str) -> Served | None:
        served = self._in_memory(name_or_digest, device)
        return served or (self._promoted.pinned(name_or_digest) if self._promoted and name_or_digest else None)

    def _in_memory(self, name_or_digest: str | None, device: str = "") -> Served | None:
        if name_or_digest is not None:
            return self._index.get(name_or_digest)
        if self._first is None:
            return self._index.get(default_model(device))
        if self._first in self._awaited or self._first in self._named:
            return self._named.get(self._first)
        given = self._served[self._given[0]]
        return self._named.get(given.model.info.name, given)

    def find_version(self, name: str, digest: str) -> Served:
        """The versions of a model's name are all that carry it. Those of a file's name are what that file has held."""
        current = self.find(name)
        is_by_name = name == current.model.info.name
        for each in (current, *self._served.values(), *self._retired):
            is_version = each.model.info.name == name if is_by_name else each.path == current.path
            if is_version and each.model.info.digest == digest:
                return each
        if self._promoted and name in self._promoted.names_of(digest):
            return Served.of(self.find(digest).file, name)
        raise ProblemError(404, "unknown-model", f"the model {show(name)} has no version {show(digest)}")

    def refresh(self) -> list[bool]:
        """Reads the files that have changed, and tells whether each loaded. One that does not leaves the old model."""
        found = sorted(self._folder.glob(f"[!.]*{SUFFIX}")) if self._folder else []
        stamps = {path: _stamp(path) for path in (*self._given, *found)}
        served = {path: each for path, each in self._served.items() if path in stamps or path in self._shipped}
        outcomes = []
        for path, stamp in stamps.items():
            if stamp != self._stamps.get(path):
                try:
                    served[path] = self._load(path)
                    log(logging.INFO, "model loaded", file=str(path), digest=served[path].model.info.digest)
                    outcomes.append(True)
                except (InputError, OSError) as error:
                    log(logging.ERROR, "model not loaded", file=str(path), detail=str(error))
                    outcomes.append(False)
        self._stamps = stamps
        outcomes += self._promoted.refresh() if self._promoted else []
        if outcomes or len(served) != len(self._served) or self._named.keys() != self._live.keys():
            current = {each.model.info.digest for each in served.values()}
            replaced = [
                each for each in (*self._retired, *self._served.values()) if each.model.info.digest not in current
            ]
            self._served, self._retired = served, replaced[-MAX_RETIRED:]
            self._publish()
        self._announce()
        return outcomes

    def _announce(self) -> None:
        """Logs which model is the default, and each that hides another of its name, whenever that changes."""
        default = self.default
        facts = [{"level": logging.INFO, "event": "default model", **_described(default)}] if default else []
        for hidden in self._served.values():
            serving = self._index[hidden.model.info.name]
            if serving.model.info.digest != hidden.model.info.digest:
                event = "shipped model replaced" if hidden.path in self._shipped else "model hidden by another"
                more = {"in_place_of": str(hidden.path), "default": serving is default}
                facts.append({"level": logging.WARNING, "event": event, **_described(serving), **more})
        for fact in facts:
            if fact not in self._announced:
                log(**fact)
        self._announced = facts

    def _publish(self) -> None:
        """Of models with one name, the order is: promoted, given, the folder's newest, shipped."""
        others = self._served.keys() - {*self._given, *self._shipped}
        newest = sorted(others, key=lambda path: (self._stamps.get(path, ()), path), reverse=True)
        rest = (*self._shipped, *newest) if self._promoted else (*newest, *self._shipped)
        self._named = self._live
        ranked = [*self._named.values(), *(self._served[path] for path in (*self._given, *rest))]
        by_name: dict[str, Served] = {}
        for each in ranked:
            by_name.setdefault(each.model.info.name, each)
        by_file = {path.stem: self._served[path] for path in newest}
        self._index = by_file | by_name | {each.model.info.digest: each for each in (*self._retired, *reversed(ranked))}
        self.models = [each.model for each in by_name.values()]


def _described(served: Served) -> dict[str, Any]:
    return {"model": served.model.info.name, "file": str(served.path), "digest": served.model.info.digest}


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
