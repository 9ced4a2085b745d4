"""Turns errors into RFC 9457 problem documents."""

import json
from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from fusecost.graph.errors import InputError

MEDIA_TYPE = "application/problem+json"


class NotFoundError(Exception):
    def __init__(self, kind: str, detail: str) -> None:
        super().__init__(detail)
        self.kind = kind


def problem(status: int, detail: str, kind: str | None = None, headers: Mapping[str, str] | None = None) -> Response:
    type_ = f"urn:fusecost:{kind}" if kind else "about:blank"
    body = {"type": type_, "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    return Response(json.dumps(body), status, headers, MEDIA_TYPE)


def answer_errors_with_problems(app: FastAPI) -> None:
    @app.exception_handler(InputError)
    async def bad_input(_: Request, error: InputError) -> Response:
        return problem(422, str(error))

    @app.exception_handler(ValidationError)
    async def bad_field(_: Request, error: ValidationError) -> Response:
        first = error.errors(include_input=False)[0]
        field = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:200]}" for part in first["loc"])
        return problem(422, f"{field.lstrip('.') or 'the request'}: {first['msg'].removeprefix('Value error, ')}")

    @app.exception_handler(NotFoundError)
    async def not_found(_: Request, error: NotFoundError) -> Response:
        return problem(404, str(error), error.kind)

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> Response:
        return problem(error.status_code, error.detail, headers=error.headers)

    @app.exception_handler(Exception)
    async def fault(_: Request, error: Exception) -> Response:
        return problem(500, "the service failed; its log has the cause")
