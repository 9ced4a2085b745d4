"""The front page, and the routes that serve it alone. Those may change with it."""

from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse

from fusecost.report.pages import page
from fusecost.service import messages
from fusecost.service.backend import Backend
from fusecost.service.examples import EXAMPLES, read_example
from fusecost.support.json_text import json_bytes, parse_json

MOST_NOTE_CHARACTERS = 600  # they go in a header, and proxies limit those


def front_routes(backend: Backend) -> APIRouter:
    router, gate = APIRouter(include_in_schema=False), backend.gate

    async def sent_graph(request: Request, graph_id: str) -> str:
        """The page sends the file each time, since another worker may answer. A shared address has only the id."""
        body = await gate.body(request)
        return graph_id if graph_id and not body else await backend.upload(body)

    @router.get("/")
    def front_page() -> Response:
        labels = {name: label for name, (label, _) in EXAMPLES.items()}
        return HTMLResponse(
            page(
                "front",
                {"examples": labels, "most_bytes": backend.settings.max_body_bytes, "has_store": bool(backend.team)},
            )
        )

    @router.get("/v1/examples/{name}")
    async def example_graph(request: Request, name: str) -> Response:
        gate.access.check_asker(request)
        if name not in EXAMPLES:
            raise HTTPException(404, "there is no such example")
        return await gate.answer(request, await gate.in_thread(read_example, name, size=0))

    @router.post("/v1/outline")
    async def outline(request: Request, graph_id: str = "") -> Response:
        """What the page must know before it asks for a plan. A symbol has its assumed size, if any."""
        graph_id = await sent_graph(request, graph_id)
        source = backend.graphs.get(graph_id).source
        symbols = [[symbol, source.assumed.get(symbol)] for symbol in source.symbols]
        return await gate.answer(request, json_bytes({"id": graph_id, "format": source.format, "symbols": symbols}))

    @router.post("/v1/view")
    async def view(
        request: Request, graph_id: str = "", model: str = "", dims: str = "{}", file: str = "", form: str = "view"
    ) -> Response:
        question = {
            "graph_id": await sent_graph(request, graph_id),
            "model": model or None,
            "options": {"dims": parse_json(dims.encode())},
            "file": file,
            "form": form,
        }
        planned = await gate.while_awaited(request, backend.planned(messages.ViewRequest, json_bytes(question)))
        notes = quote(" ".join(planned.notes)[:MOST_NOTE_CHARACTERS], safe=" ", errors="replace")
        # No browser is to open a file of users' text as a page of this site.
        headers = None if form == "view" else {"Content-Disposition": "attachment", "Fusecost-Notes": notes}
        return await gate.answer(request, planned.answer, headers)

    return router
