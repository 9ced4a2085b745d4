"""Inductor's kinds of change, a file for each. `enforcement` has the kind of each mark enforce it."""

from fusecost.compilers.inductor.changes.cut import Cut
from fusecost.compilers.inductor.changes.library import Library
from fusecost.compilers.inductor.changes.store import Store

KINDS = (Cut(), Store(), Library())
