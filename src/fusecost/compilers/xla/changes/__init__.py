"""XLA's kinds of change, a file for each. The pass has each enforce its marks, in this order."""

from fusecost.compilers.xla.changes.loop import LibraryToLoop
from fusecost.compilers.xla.changes.split import SplitFusion

KINDS = (LibraryToLoop(), SplitFusion())
