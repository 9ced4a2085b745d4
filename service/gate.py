"""What every request passes: the token, the limits on bodies, and the bound on long work that a worker holds."""

import asyncio
import gzip
import io
import zlib
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from math import inf
from typing import Any, Literal, TypeVar

from fastapi import HTTPException, Request, Response
from starlette.requests import ClientDisconnect

from fusecost.service.access import Access
from fusecost.service.problems import ProblemError, overloaded
from fusecost.service.settings import Settings
from fusecost.support.errors import show

Result = TypeVar("Result")
Lane = Literal["short", "long", "plan", "write"]

SHORT_BODY_BYTES = 2**16  # handing so little to a thread would take longer than the work
LARGE_BODIES = 4  # that a worker holds at once, if they are all of the largest size
THREADS = 4
_LEAST_GZIPPED_BYTES = 4096
_LAST_BODY_SECONDS = 2  # for the bodies that are on their way when the service is told to stop
_WITHOUT_WEIGHTS = (
    "An ONNX model's weights are not needed: send the JSON that `fusecost convert MODEL.onnx -o GRAPH.json` writes, "
    "or use the Python client, which leaves them out. --max-body-bytes raises the limit"
)


class Gate:
    def __init__(self, settings: Settings, access: Access) -> None:
        self._settings, self.access = settings, access
        self._waiting, self._held_bytes = Counter[Lane](), 0
        self._threads = {"short": ThreadPoolExecutor(THREADS), "long": ThreadPoolExecutor(THREADS)}
        self._waits: set[asyncio.Timeout] = set()  # for bodies
        self._searches: set[asyncio.Task[Any]] = set()
        self._closes_at = inf  # by the event loop's clock

    def close(self, is_by_keyboard: bool) -> None:
        """No body that stalls or trickles may hold up a shutdown. A second Ctrl-C also ends the searches."""
        if is_by_keyboard and self._closes_at < inf:
            for search in self._searches:
                search.cancel()
        self._closes_at = min(self._closes_at, asyncio.get_running_loop().time() + _LAST_BODY_SECONDS)
        for wait in self._waits:
            if not wait.expired():
                wait.reschedule(min(self._closes_at, wait.when() or inf))

    async def body(self, request: Request) -> bytes:
        """Bodies are parsed by our own readers, whatever their Content-Type, so that errors name the culprit."""
        self.access.check_asker(request)
        headers = request.scope["fields"]
        encoding = headers.get(b"content-encoding", b"identity").strip().lower()
        if encoding not in (b"identity", b"gzip", b""):
            raise HTTPException(415, f"the Content-Encoding can be gzip, not {show(encoding.decode('latin-1'))}")
        self._check_size(stated := int(headers.get(b"content-length", 0)))
        body = await (self._in_time(request.body()) if 0 < stated <= SHORT_BODY_BYTES else self._long_body(request))
        return await self.in_thread(self._unzipped, body, size=len(body)) if encoding == b"gzip" else body

    async def _in_time(self, arrival: Awaitable[bytes]) -> bytes:
        seconds = self._settings.max_stall_seconds
        wait = asyncio.timeout_at(min(asyncio.get_running_loop().time() + seconds, self._closes_at))
        self._waits.add(wait)
        try:
            async with wait:
                return await arrival
        except TimeoutError:
            why = f"it stalled for {seconds:g} s" if self._closes_at == inf else "the service is stopping"
            raise HTTPException(408, f"the body is not whole, and {why}", {"Connection": "close"}) from None
        finally:
            self._waits.remove(wait)

    async def _long_body(self, request: Request) -> bytes:
        chunks, size, stream = [], 0, request.stream()
        try:
            while chunk := await self._in_time(anext(stream, b"")):
                chunks.append(chunk)
                size += len(chunk)
                self._held_bytes += len(chunk)
                self._check_size(size)
                self._check_room(size)
            return b"".join(chunks)
        finally:
            self._held_bytes -= size

    def _unzipped(self, packed: bytes) -> bytes:
        body = io.BytesIO()
        try:
            with gzip.open(io.BytesIO(packed)) as file:
                while chunk := file.read(2**20):
                    body.write(chunk)
                    self._check_size(body.tell())
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise HTTPException(400, f"the body is not whole gzip data: {error}") from None
        return body.getvalue()

    def _check_size(self, size: int) -> None:
        if size > (limit := self._settings.max_body_bytes):
            detail = f"the body is over the limit of {limit:,} bytes, once unpacked. {_WITHOUT_WEIGHTS}"
            raise ProblemError(413, "too-large", detail)

    def _check_room(self, size: int) -> None:
        if size > SHORT_BODY_BYTES and self._held_bytes > LARGE_BODIES * self._settings.max_body_bytes:
            raise overloaded("the service holds too many large bodies; try again")

    @contextmanager
    def admitted(self, lane: Lane, size: int) -> Iterator[None]:
        """For work on a body of this size. Each lane has its own count, so that none crowds another out."""
        if (waiting := self._waiting[lane]) >= self._settings.max_waiting:
            raise overloaded(f"{waiting} such requests are waiting already; try again")
        self._waiting[lane] += 1
        self._held_bytes += size
        try:
            self._check_room(size)
            yield
        finally:
            self._waiting[lane] -= 1
            self._held_bytes -= size

    async def in_thread(self, work: Callable[..., Result], *arguments: Any, size: int, is_long: bool = False) -> Result:
        lane: Lane = "long" if is_long or size > SHORT_BODY_BYTES else "short"
        with self.admitted(lane, size):
            return await asyncio.get_running_loop().run_in_executor(self._threads[lane], work, *arguments)

    async def while_awaited(self, request: Request, work: Coroutine[Any, Any, Result]) -> Result:
        """Gives the work up if the caller leaves. The body must have been read."""
        tasks = working, _ = asyncio.create_task(work), asyncio.ensure_future(request.receive())
        self._searches.add(working)
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if working.cancelled():
                raise overloaded("the service is stopping")
            if not working.done():
                raise ClientDisconnect
            return working.result()
        finally:
            self._searches.remove(working)
            for task in tasks:
                task.cancel()

    async def answer(self, request: Request, content: bytes, headers: dict[str, str] | None = None) -> Response:
        media_type = "application/octet-stream" if headers else "application/json"
        accepted = request.scope["fields"].get(b"accept-encoding", b"").replace(b" ", b"").lower()
        if len(content) >= _LEAST_GZIPPED_BYTES and b"gzip" in accepted and b"gzip;q=0" not in accepted.split(b","):
            is_short = len(content) < 4 * SHORT_BODY_BYTES
            content = gzip.compress(content, 1) if is_short else await asyncio.to_thread(gzip.compress, content, 1)
            headers = {**(headers or {}), "Content-Encoding": "gzip", "Vary": "Accept-Encoding"}
        return Response(content, 200, headers, media_type)


def check_values(text: bytes, settings: Settings, extra: int = 0) -> None:
    limit = settings.max_json_values + extra
    if len(text) > limit and sum(map(text.count, (b",", b"[", b"{"))) > limit:
        raise ProblemError(413, "too-large", f"the body has over the limit of {limit:,} values")
