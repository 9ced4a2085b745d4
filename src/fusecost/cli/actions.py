"""How flags are stored. argparse's own way keeps the last of a repeated flag, and says nothing."""

from argparse import Action, ArgumentError, ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from fusecost.support.errors import show


class StoreOnce(Action):
    def __call__(self, parser: ArgumentParser, args: Namespace, value: Any, flag: str | None = None) -> None:
        earlier = vars(args).setdefault("given_once", {}).setdefault(self.dest, value)
        if earlier != value:
            raise ArgumentError(self, f"takes one value, and was given {show(str(earlier))} and {show(str(value))}")
        setattr(args, self.dest, value)


class StoreOutput(StoreOnce):
    """For a path that the command writes. Every other path on the command line is taken to be read."""

    def __call__(self, parser: ArgumentParser, args: Namespace, value: Any, flag: str | None = None) -> None:
        super().__call__(parser, args, value, flag)
        vars(args).setdefault("output_flags", {})[self.dest] = flag


class AppendDimension(Action):
    def __call__(self, parser: ArgumentParser, args: Namespace, value: Any, flag: str | None = None) -> None:
        (name, size), earlier = value, getattr(args, self.dest)
        if dict(earlier).get(name, size) != size:
            raise ArgumentError(self, f"{show(name)} was given two sizes, {dict(earlier)[name]} and {size}")
        setattr(args, self.dest, [*earlier, value])


WRITTEN: dict[str, Any] = {"type": Path, "action": StoreOutput}  # overwrites.py keeps it apart from every input
