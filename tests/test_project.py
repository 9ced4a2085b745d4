import re
import subprocess
import sys

from helpers import EXAMPLE, ROOT

LAYERS = {
    "native": 0,
    "graph": 0,
    "features": 1,
    "model": 2,
    "search": 3,
    "training": 4,
    "batch": 4,
    "report": 5,
    "service": 6,
    "pytorch": 6,
    "profiling": 7,
    "cli": 8,
}


def test_imports_point_one_way():
    for part, layer in LAYERS.items():
        for path in (ROOT / part).rglob("*.py"):
            for imported in re.findall(r"^\s*from fusecost\.(\w+)", path.read_text(), re.MULTILINE):
                assert imported == part or LAYERS[imported] < layer, f"{path} imports {imported}"


def test_planning_loads_no_heavy_library():
    code = f"import sys, fusecost; fusecost.plan(fusecost.load_graph({str(EXAMPLE)!r})); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert "numpy" in loaded
    assert not {"lightgbm", "sklearn", "scipy", "onnx", "fastapi", "httpx", "torch"}.intersection(loaded)


def test_the_python_in_the_docs_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL):
        exec(block, names)
    assert names["plan"].groups
