"""XLA's kinds of change, a file for each."""

from fusecost.compilers.xla.changes.loop import LibraryToLoop
from fusecost.compilers.xla.changes.split import SplitFusion
from fusecost.compilers.xla.changes.whole import WholeLoop

OF_FUSIONS = (LibraryToLoop(), SplitFusion())  # the pass has each enforce its marks, in this order
KINDS = (*OF_FUSIONS, WholeLoop())
