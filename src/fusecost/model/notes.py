"""The reasons that an estimate's `note` gives for its not being backed by timings."""

from collections.abc import Iterable, Sequence
from enum import Enum

from fusecost.support.diagnostics import Diagnostic, folded_text
from fusecost.support.prose import listed


class NoteReason(Enum):
    """Its name in lower case is a note's code, and its words have a gap for the kinds of work that it is said of."""

    UNTIMED = "the model has no timings of {}; the cost is a guess"
    INHERITED = "only the model that this one was adapted from had timings of {}; the cost on this machine is a guess"
    UNRECORDED = "this adapted model does not record whether its own timings held {}; train it again to know"
    EMULATED = "the timed device emulates {}; the cost is a rough estimate, and far less with hardware support"

    def about(self, subjects: Iterable[str]) -> Diagnostic:
        subjects = tuple(subjects)
        return Diagnostic(self.name.lower(), self.value.format(listed(subjects)), subjects)


def joined_text(alike: Sequence[Diagnostic]) -> str:
    """One sentence for notes of one code, with the subjects of them all."""
    if reason := NoteReason.__members__.get(alike[0].code.upper()):
        return reason.about(dict.fromkeys(subject for note in alike for subject in note.subjects)).text
    return folded_text(alike)
