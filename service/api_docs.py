"""The service's description of itself, at /docs and /openapi.json. It loads nothing from another site."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from fusecost.model.shipped import DEFAULT_MODEL
from fusecost.service.catalog import Catalog

_TOKEN = {"type": "http", "scheme": "bearer", "description": "Needed if the service was started with FUSECOST_TOKEN."}
_GUARDED = ("/v1", "/v2")
_OPEN = "/v2/health"


def documented_app(catalog: Catalog, lifespan: Callable[[FastAPI], Any]) -> FastAPI:
    app = FastAPIOffline(
        title="fusecost",
        version=version("fusecost"),
        summary="What an operator fusion will cost.",
        lifespan=lifespan,
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
    )
    generated = app.openapi
    app.openapi = lambda: _completed(generated(), catalog)  # type: ignore[method-assign]
    return app


def _completed(description: dict[str, Any], catalog: Catalog) -> dict[str, Any]:
    """With the token, and with the default model as the example in paths. That may be swapped at any time."""
    model = (catalog.default or catalog.find(DEFAULT_MODEL)).model.info
    examples = {"name": model.name, "version": model.digest}
    description["components"]["securitySchemes"] = {"token": _TOKEN}
    for path, operations in description["paths"].items():
        for operation in operations.values():
            if path.startswith(_GUARDED) and not path.startswith(_OPEN):
                operation["security"] = [{"token": []}, {}]
            for parameter in operation.get("parameters", ()):
                if parameter["in"] == "path":
                    parameter["example"] = examples[parameter["name"]]
    return description
