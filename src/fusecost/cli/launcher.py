"""Runs a user's script for `fusecost run`: `python -P launcher.py SETTINGS SCRIPT [ARGUMENT...]`.

It is run by its path, and loads fusecost only once the script has loaded JAX or PyTorch. So whatever the script puts in
the environment first, such as a count of threads, still reaches NumPy and those two.
"""

import ast
import atexit
import builtins
import functools
import os
import sys
from importlib import import_module
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook


def _summary(settings: dict[str, Any]) -> Any:
    from fusecost.compilers.summary import OVERRIDES, SUMMARY

    OVERRIDES.update(settings["options"])
    SUMMARY.export = settings["export"] and Path(settings["export"])
    SUMMARY.is_on = True
    return SUMMARY


def _take_jax(settings: dict[str, Any], _: object) -> None:
    _summary(settings)
    import_module("fusecost.jax").enable()


def _take_torch(settings: dict[str, Any], torch: Any) -> None:
    """Whatever would go to Inductor goes to the backend. Any other backend stays."""
    theirs = torch.compile

    @functools.wraps(theirs)
    def compile_with_ours(*arguments: Any, backend: Any = None, **named: Any) -> Any:
        _summary(settings)
        return theirs(*arguments, backend="fusecost" if backend in (None, "inductor") else backend, **named)

    torch.compile = compile_with_ours


def _run_as_main(path: str) -> None:
    """Its module stays `__main__` for good, so that exit handlers and threads can still pickle what it defines."""
    script = sys.modules["__main__"] = ModuleType("__main__")
    script.__file__, script.__loader__ = path, (loader := SourceFileLoader("__main__", path))
    vars(script)["__builtins__"] = builtins
    try:
        exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(script))
    except Exception as error:
        own = error.__traceback__ and error.__traceback__.tb_next  # without the launcher's frames
        sys.excepthook(type(error), error.with_traceback(own), own)
        sys.exit(1)


def main() -> None:
    settings, sys.argv = ast.literal_eval(sys.argv[1]), sys.argv[2:]
    sys.path.insert(0, os.path.dirname(os.path.realpath(sys.argv[0])))
    register_post_import_hook(functools.partial(_take_jax, settings), "jax")
    register_post_import_hook(functools.partial(_take_torch, settings), "torch")
    register_post_import_hook(lambda _: _summary(settings), "fusecost.compilers.summary")
    has_failed = True
    atexit.register(lambda: _summary(settings).end(has_failed))
    try:
        _run_as_main(os.path.abspath(sys.argv[0]))
        has_failed = False
    except SystemExit as ending:
        has_failed = bool(ending.code)
        raise


if __name__ == "__main__":
    main()
