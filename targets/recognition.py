"""Tells which compiler timings are of, where their target has no `codegen`. A guess is never made in silence."""

from fusecost.support.errors import show
from fusecost.targets.compiler import Compiler
from fusecost.targets.registry import BUILT_IN, FOR_UNKNOWN, compiler_names, find_compiler
from fusecost.targets.target import Target


def settled(target: Target, suggested: str | None = None) -> tuple[Target, list[str]]:
    """A data set's target, now stating its compiler and its rules; and a warning if the compiler is a guess.

    `suggested` takes the place of a compiler that we do not know.
    """
    compiler, doubt = _recognise(target, suggested)
    rules = target.description.get("rules", compiler.rules_name)
    advice = f"to choose, set 'codegen' in its target.json to one of {', '.join(compiler_names())}" if doubt else ""
    warnings = [f"{show(target.name)} {doubt}, so {compiler.name} is assumed; {advice}"] if doubt else []
    return target.stating(codegen=compiler.name, rules=rules), warnings


def stored_guess(target: Target) -> str | None:
    """A warning for a model or rows from a release that took any compiler for one of ours. They keep that meaning."""
    stated = target.description.get("compiler", "").strip()
    if "codegen" in target.description or not stated or target.compiler.is_named_in(stated.lower()):
        return None
    return (
        f"the timings are of {show(stated)}, but their features were counted as for {target.compiler.name} code; "
        "train again from the data set to mend that"
    )


def _recognise(target: Target, suggested: str | None) -> tuple[Compiler, str | None]:
    if "codegen" in target.description:
        return target.compiler, None
    stated = target.description.get("compiler", "").strip()
    text = (stated or target.name).lower()
    installed = [name for name in compiler_names() if name not in BUILT_IN and name.lower() in text]
    named = [each for each in map(find_compiler, (*installed, *BUILT_IN)) if each.is_named_in(text)]
    if len(named) == 1 and stated:
        return named[0], None
    if (implied := target.implied_compiler) and implied in named:
        return implied, None
    if not stated:
        return target.compiler, "names no compiler"
    if named:
        return named[0], f"is of {show(stated)}, which fits {' and '.join(each.name for each in named)}"
    return find_compiler(suggested or FOR_UNKNOWN), f"is of {show(stated)}, a compiler that we do not know"
