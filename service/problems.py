"""Turns errors into RFC 9457 problem documents."""

import logging
import traceback
from collections.abc import Mapping
from http import HTTPStatus

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from fusecost.service.logs import log
from fusecost.store.errors import ConflictError, StoreFullError, StoreUnavailableError
from fusecost.support.errors import InputError
from fusecost.support.json_text import json_bytes

MEDIA_TYPE = "application/problem+json"


class ProblemError(Exception):
    """`kind` ends the problem's `type`, by which a client tells what to do next."""

    def __init__(self, status: int, kind: str | None, detail: str) -> None:
        super().__init__(detail)
        self.status, self.kind = status, kind

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return ProblemError, (self.status, self.kind, str(self))


def overloaded(detail: str) -> ProblemError:
    return ProblemError(503, "overloaded", detail)


def out_of_time(seconds: float) -> ProblemError:
    return ProblemError(503, "out-of-time", f"the request took over the service's limit of {seconds:g} s")


def problem(
    request: Request, status: int, detail: str, kind: str | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    type_ = f"urn:fusecost:{kind}" if kind else "about:blank"
    body = {"type": type_, "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    if request.scope["path"].startswith("/v2"):
        body["error"] = detail  # as the Open Inference Protocol has it
    request.scope["problem"] = detail
    return Response(json_bytes(body), status, {"Retry-After": "1"} if kind == "overloaded" else headers, MEDIA_TYPE)


FORESEEN = (InputError, ValidationError, RequestValidationError, ProblemError, MemoryError)
OF_THE_SERVER = (ClientDisconnect, HTTPException)


def as_problem(error: Exception) -> ProblemError:
    """Of one that is FORESEEN."""
    match error:
        case ProblemError():
            return error
        case StoreFullError():
            return ProblemError(507, "store-full", str(error))
        case StoreUnavailableError():
            return ProblemError(503, "store-unavailable", str(error))
        case ConflictError():
            return ProblemError(409, "conflict", str(error))
        case ValidationError() | RequestValidationError():
            first = (error.errors(include_input=False) if isinstance(error, ValidationError) else error.errors())[0]
            field = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:200]}" for part in first["loc"])
            why = first["msg"].removeprefix("Value error, ")
            return ProblemError(422, None, f"{field.lstrip('.') or 'the request'}: {why}")
        case MemoryError():
            return overloaded("the service has too little memory for this request")
    return ProblemError(422, None, str(error))


async def answer_error(request: Request, error: Exception) -> Response:
    if isinstance(error, FORESEEN):
        found = as_problem(error)
        return problem(request, found.status, str(found), found.kind)
    if isinstance(error, ClientDisconnect):
        return problem(request, 400, "the caller left before it had its answer")
    if isinstance(error, HTTPException):
        return problem(request, error.status_code, error.detail, headers=error.headers)
    log(logging.ERROR, "fault", request_id=request.scope["id"], trace="".join(traceback.format_exception(error)))
    return problem(request, 500, "the service failed; its log has the cause")
