"""Why a store would not do something. Each leaves it as it was."""

from fusecost.support.errors import InputError


class StoreUnavailableError(InputError):
    """Its database cannot be reached or read."""


class StoreFullError(InputError):
    """Its disk is full, or it has reached its limit."""


class ConflictError(InputError):
    """It holds something that the request contradicts."""
