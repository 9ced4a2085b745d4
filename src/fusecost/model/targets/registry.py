"""Finds a compiler: one of ours, or one that another package registers by an entry point."""

from collections.abc import Iterator
from functools import cache
from pkgutil import resolve_name

from fusecost.model.targets.compiler import Compiler
from fusecost.support.errors import InputError, show
from fusecost.support.plugins import installed_names, load_installed

ENTRY_POINTS = "fusecost.compilers"
# Ours are not entry points, since looking those up takes a tenth as long as a small plan.
BUILT_IN = {
    "triton": "fusecost.compilers.inductor:Triton",
    "cpp": "fusecost.compilers.inductor:Cpp",
    "ascend": "fusecost.compilers.ascend:Ascend",
    "flex-deployer": "fusecost.compilers.flex_deployer:FlexDeployer",
    "generic": "fusecost.compilers.generic:Generic",
    "xla": "fusecost.compilers.xla:Xla",
}
FOR_UNKNOWN = "generic"  # of timings that name no compiler, or one which we do not know


def compiler_names() -> list[str]:
    return list(dict.fromkeys([*BUILT_IN, *installed_names(ENTRY_POINTS)]))


@cache
def find_compiler(name: str) -> Compiler:
    if name in BUILT_IN:
        kind = resolve_name(BUILT_IN[name])
    elif name in compiler_names():
        kind = load_installed(ENTRY_POINTS, name)
    else:
        raise InputError(f"no compiler named {show(name)} is installed; there are {', '.join(compiler_names())}")
    if not (isinstance(kind, type) and issubclass(kind, Compiler) and getattr(kind, "name", None) == name):
        raise InputError(f"the installed compiler {show(name)} must be a subclass of fusecost.Compiler with that name")
    return kind()


def built_in_compilers() -> Iterator[Compiler]:
    """Each is imported only when its turn comes."""
    return map(find_compiler, BUILT_IN)


def compiler_for_device(kind: str) -> Compiler | None:
    """The one that graphs for `cpu`, `cuda` and so on are planned for, unless a model says otherwise."""
    return next((each for each in built_in_compilers() if each.device_kind == kind), None) if kind else None
