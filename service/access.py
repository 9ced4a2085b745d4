"""Who may ask, and who may write to the store. What is written trains models, so asking never implies writing."""

import secrets
from typing import NamedTuple

from fastapi import HTTPException, Request

from fusecost.service.problems import ProblemError
from fusecost.service.settings import TOKEN_VARIABLE, WRITE_TOKEN_VARIABLE
from fusecost.support.errors import InputError

_CHALLENGE = {"WWW-Authenticate": "Bearer"}


class Access(NamedTuple):
    token: str | None = None
    write_token: str | None = None
    is_on_loopback: bool = True
    is_behind_proxy: bool = False

    def check(self) -> None:
        if self.write_token and self.write_token == self.token:
            raise InputError(f"{WRITE_TOKEN_VARIABLE} must differ from {TOKEN_VARIABLE}, or all who ask could write")

    @property
    def takes_writes(self) -> bool:
        """With no token of its own, only where nothing suggests that other machines can reach the service."""
        return bool(self.write_token) or (self.is_on_loopback and not self.token and not self.is_behind_proxy)

    def check_asker(self, request: Request) -> None:
        if self.token and not (_bears(request, self.token) or _bears(request, self.write_token)):
            raise HTTPException(401, "send the service's token as a bearer token", _CHALLENGE)

    def check_writer(self, request: Request) -> None:
        self.check_asker(request)
        if not self.takes_writes:
            raise ProblemError(403, "read-only", f"the service takes no writes until it has a {WRITE_TOKEN_VARIABLE}")
        if self.write_token and not _bears(request, self.write_token):
            detail = "writing needs the service's write token as a bearer token"
            raise ProblemError(403, "read-only", detail) if self.token else HTTPException(401, detail, _CHALLENGE)


def _bears(request: Request, token: str | None) -> bool:
    given = request.scope["fields"].get(b"authorization", b"")
    return bool(token) and secrets.compare_digest(given, f"Bearer {token}".encode())
