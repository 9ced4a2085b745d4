"""A hook of MkDocs, which fills in the functions, commands and routes from the code."""

import asyncio
from argparse import _SubParsersAction
from tempfile import TemporaryDirectory

import griffe
import httpx

from fusecost.cli.arguments import build_parser
from fusecost.service.access import Access
from fusecost.service.app import create_app
from fusecost.service.settings import Settings

MODULES = ("fusecost", "fusecost.torch", "fusecost.jax", "fusecost.pandas", "fusecost.sklearn")
METHODS = {  # any others are internal
    "Client": ["plan", "score", "explain", "send_timings", "keep_plan", "close"],
    "Compiler": ["refusal", "lower", "time_us"],
    "Plan": ["to_json"],
    "Score": ["to_json"],
    "Featurizer": ["transform"],
    "Regressor": ["fit", "predict"],
}
NOT_MADE_BY_USERS = ("CostModel", "Graph", "Plan")


def functions():
    parts = []
    for module in MODULES:
        parts.append(f"## {module}")
        for name in public_names(module):
            has_signature = name not in (*NOT_MADE_BY_USERS, "Options")  # the flags of `plan` describe that one
            options = {"members": METHODS.get(name, []), "merge_init_into_class": has_signature}
            parts.append(f"::: {module}.{name}\n    options: {options}")
    return "\n\n".join(parts)


def public_names(module):
    """Read, and not imported, since PyTorch may be missing."""
    return griffe.load(module).exports


def commands():
    [choices] = [action.choices for action in build_parser()._actions if isinstance(action, _SubParsersAction)]
    return "\n".join(f"## {name}\n\n```text\n{command.format_help()}```\n" for name, command in choices.items())


async def description():
    with TemporaryDirectory() as store:
        transport = httpx.ASGITransport(create_app(Settings(store=store, log_level="error"), Access()))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return (await client.get("/openapi.json")).raise_for_status().json()


def type_of(schema):
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if "anyOf" in schema:
        return " or ".join(map(type_of, schema["anyOf"]))
    if "enum" in schema:
        return " or ".join(f"`{choice}`" for choice in schema["enum"])
    return f"list of {type_of(schema['items'])}" if schema.get("items") else schema.get("type", "anything")


def fields(schema):
    required = dict.fromkeys(schema.get("required", ()), "yes")
    rows = [
        f"| `{name}` | {type_of(field)} | {required.get(name, '')} | {field.get('description', '')} |"
        for name, field in schema.get("properties", {}).items()
    ]
    return "\n".join(["| Field | Type | Required | Meaning |", "|---|---|---|---|", *rows]) if rows else ""


def json_schema(message):
    return message.get("content", {}).get("application/json", {}).get("schema", {})


def route(method, path, operation):
    queries = [f"`{each['name']}`" for each in operation.get("parameters", ()) if each["in"] == "query"]
    answer = json_schema(operation["responses"]["200"])
    yield f"## {method.upper()} {path}"
    yield operation.get("description", "")
    yield f"Its query takes {', '.join(queries)}." if queries else ""
    yield fields(json_schema(operation.get("requestBody", {})))
    yield f"The answer is {type_of(answer)}." if "$ref" in answer else ""


def routes():
    described = asyncio.run(description())
    operations = [(method, path, each) for path, item in described["paths"].items() for method, each in item.items()]
    parts = [part for operation in operations for part in route(*operation)]
    parts.append("## Objects")
    for name, schema in described["components"]["schemas"].items():
        parts += [f"### {name}", schema.get("description", ""), fields(schema)]
    return "\n\n".join(filter(None, parts))


def on_page_markdown(markdown, **_):
    for part in (functions, commands, routes):
        if (place := f"<!-- {part.__name__} -->") in markdown:
            markdown = markdown.replace(place, part())
    return markdown
