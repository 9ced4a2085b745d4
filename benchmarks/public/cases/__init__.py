"""Functions from public reports and other people's numerical code: `torch_cases.CASES` and `jax_cases.CASES`.

The blind cases are of three sorts: our own versions of what a public issue or pull request reports as slow or badly
fused; calls into unmodified libraries, chosen for variety; and such calls from fields that reduce over short axes or
resample. They are sized to take about 0.3 to 20 ms on one core. Before the lists were fixed, they ran only eagerly and
under the stock compiler. None is among the programs that a model is trained on.

Five more PyTorch cases are not blind: fusecost was known to miss their gains, and was developed against them.
"""

from collections.abc import Callable
from dataclasses import dataclass

Builder = Callable[[], tuple[Callable, tuple]]


class Unavailable(Exception):
    """What a case needs is not installed. Skip the case."""


@dataclass(frozen=True)
class Case:
    source: str  # the report, or the library and its function
    builder: Builder
    is_blind: bool = True  # chosen before anyone knew what fusecost does with it
    mutates_arguments: bool = False  # so results compare only between calls on fresh copies

    def build(self) -> tuple[Callable, tuple]:
        """A function and its arguments, which have the same values on every call.

        A JAX case sets `jax_enable_x64` for the process, so trace and call its function before building another.
        """
        try:
            return self.builder()
        except ModuleNotFoundError as error:
            raise Unavailable(str(error)) from error


def listing_in(cases: dict[str, Case], new_inputs: Callable):
    """A decorator that lists a builder under its own name. The builder draws its arrays from `new_inputs()`."""

    def case(source: str, *, is_blind: bool = True, mutates_arguments: bool = False, **input_options):
        def register(builder):
            cases[builder.__name__] = Case(
                source, lambda: builder(new_inputs(**input_options)), is_blind, mutates_arguments
            )
            return builder

        return register

    return case
