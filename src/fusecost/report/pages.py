"""Puts a view and the scripts that draw it into one HTML file, which loads nothing else."""

import base64
import hashlib
from pathlib import Path
from typing import Any

from fusecost.support.json_text import json_bytes

_WEB = Path(__file__).parent / "web"
_FOLDERS = {"plan": ("shared", "plan"), "evaluation": ("shared", "evaluation"), "front": ("shared", "plan", "front")}


def _joined(suffix: str, *folders: str) -> str:
    """A folder's files must work in any order."""
    paths = (path for folder in folders for path in sorted((_WEB / folder).glob(f"*{suffix}")))
    return "\n".join(path.read_text("utf-8") for path in paths)


def page(kind: str, view: dict[str, Any]) -> bytes:
    """Users' text is only in the JSON, with no `<` in it, and the scripts only ever set it as text."""
    script = _joined(".js", "vendor", *_FOLDERS[kind])
    script += f'\nshow{kind.title()}(JSON.parse(document.getElementById("view").textContent), document.body);\n'
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'sha256-{digest}'"
    if kind == "front":
        policy += "; connect-src 'self'"
    text = json_bytes(view).decode().replace("<", "\\u003c")
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<link rel="icon" href="data:,">
<title>fusecost</title>
<!-- Graphs are laid out by dagre.
{(_WEB / "vendor/dagre.LICENSE").read_text("utf-8")}-->
<style>{_joined(".css", *_FOLDERS[kind])}</style>
<body>
<script type="application/json" id="view">{text}</script>
<script>{script}</script>
""".encode()
