"""Shows how far a long search is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from fusecost.support.prose import printable


@contextmanager
def showing_progress(subject: str, budget: float) -> Iterator[Callable[[float, int], None]]:
    """Only on a terminal. It gives what hears the seconds that are spent, and the changes that are timed."""
    layout = "{desc} {bar} {n:.0f} of {total:g} s{postfix}"
    title = f"fusecost is tuning {printable(subject)}"
    with tqdm(desc=title, total=budget, bar_format=layout, leave=False, disable=None) as bar:

        def show(seconds: float, changes: int) -> None:
            bar.n = min(seconds, budget)
            bar.set_postfix_str(f"changes timed: {changes}")

        yield show
