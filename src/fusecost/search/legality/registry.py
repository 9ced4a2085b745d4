"""Finds a rule set by its name: a compiler's own, or one that another package registers by an entry point."""

from functools import cache

from fusecost.model.targets.registry import BUILT_IN, built_in_compilers, compiler_names, find_compiler
from fusecost.model.targets.rules import Rules, as_rules
from fusecost.support.errors import InputError, show
from fusecost.support.plugins import installed_names, load_installed

ENTRY_POINTS = "fusecost.rules"
NO_RULES = "none"  # only the cycle check


def built_in_rule_names() -> list[str]:
    return [*dict.fromkeys(compiler.rules_name for compiler in built_in_compilers()), NO_RULES]


@cache
def find_rules(name: str) -> Rules:
    """A name is never taken for a path, since it may come from a request."""
    if name == NO_RULES:
        return Rules()
    for compiler in built_in_compilers():
        if compiler.rules_name == name:
            return as_rules(compiler.rule_set())
    if name in (installed := installed_names(ENTRY_POINTS)):
        if not callable(rules := load_installed(ENTRY_POINTS, name)):
            raise InputError(f"the installed rules {show(name)} are not a function")
        return as_rules(rules)
    added = {each.lower(): each for each in compiler_names() if each not in BUILT_IN}
    if name.lower() in added:
        return as_rules(find_compiler(added[name.lower()]).rule_set())
    raise InputError(f"unknown rules {show(name)}; there are {', '.join([*built_in_rule_names(), *installed, *added])}")
