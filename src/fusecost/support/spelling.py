"""Fields of one's own are allowed in our formats, but one that looks like ours was probably meant to be."""

from collections.abc import Collection, Iterable

MAX_COMPARED = 1000  # names, since comparing is slow


def misspellings(names: Iterable[str], known: Collection[str], likeness: float) -> dict[str, str]:
    """The known name that each was probably meant to be, where they are that alike on a scale of 0 to 1."""
    unknown = sorted(set(names).difference(known))[:MAX_COMPARED]
    if not unknown:
        return {}
    from difflib import get_close_matches  # which a plan otherwise never needs

    return {name: meant for name in unknown for meant in get_close_matches(name.lower(), known, 1, likeness)}
