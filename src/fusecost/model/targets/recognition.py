"""Tells which compiler timings are of, where their target has no `codegen`. A guess is never made in silence."""

from fusecost.model.targets.compiler import Compiler
from fusecost.model.targets.registry import BUILT_IN, FOR_UNKNOWN, built_in_compilers, compiler_names, find_compiler
from fusecost.model.targets.target import Target
from fusecost.support.errors import show

_UNSTATED = "names no compiler"


def settled(target: Target, suggested: str | None = None) -> tuple[Target, list[str]]:
    """A data set's target, now stating its compiler and its rules; and a warning if the compiler is a guess.

    `suggested` takes the place of a compiler that is not named, or that we do not know.
    """
    compiler, doubt = _recognise(target, suggested)
    rules = target.description.get("rules", compiler.rules_name)
    advice = f"to choose, set 'codegen' in its target.json to one of {', '.join(compiler_names())}" if doubt else ""
    warnings = [f"{show(target.name)} {doubt}, so {compiler.name} is assumed; {advice}"] if doubt else []
    return target.stating(codegen=compiler.name, rules=rules), warnings


def states_no_compiler(target: Target) -> bool:
    """Whether a data set's target, as it was written, leaves its compiler wholly open."""
    return _recognise(target, None)[1] == _UNSTATED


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
        if hinted := _hinted_at(target):
            return hinted, f"{_UNSTATED} but by its name or rules"
        return find_compiler(suggested or FOR_UNKNOWN), _UNSTATED
    if named:
        return named[0], f"is of {show(stated)}, which fits {' and '.join(each.name for each in named)}"
    return find_compiler(suggested or FOR_UNKNOWN), f"is of {show(stated)}, a compiler that we do not know"


def _hinted_at(target: Target) -> Compiler | None:
    """By the name of its shipped model, or by its rules. A device alone says nothing of what made the kernels."""
    if namesake := next((each for each in built_in_compilers() if each.default_model == target.name != ""), None):
        return namesake
    implied = target.implied_compiler
    return implied if implied and "rules" in target.description and target.rules == implied.rules_name else None
