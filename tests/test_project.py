import re
import subprocess
import sys

from helpers import EXAMPLE, ROOT

PACKAGE = ROOT / "src" / "fusecost"
# A part imports only from those in earlier lines.
LAYERS = [
    "support",
    "graph",
    "readers features",
    "model",
    "search",
    "training",
    "report",
    "service measure",
    "compilers",
    "cli",
]
LAYER_OF = {part: layer for layer, parts in enumerate(LAYERS) for part in parts.split()}


def test_imports_point_one_way():
    assert set(LAYER_OF) == {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    for part, layer in LAYER_OF.items():
        for path in (PACKAGE / part).rglob("*.py"):
            for imported in re.findall(r"^\s*from fusecost\.(\w+)", path.read_text(), re.MULTILINE):
                assert imported == part or LAYER_OF[imported] < layer, f"{path} imports {imported}"


def test_only_compilers_and_readers_ask_which_one_it_is():
    asking = re.compile(r'is_gpu|is_aten|\.(dialect|compiler\.name|codegen|op) (==|!=|in) \(?"')
    for part in LAYER_OF.keys() - {"readers", "compilers", "cli", "support"}:
        for path in (PACKAGE / part).rglob("*.py"):
            assert not asking.search(path.read_text()), path


def test_planning_loads_no_heavy_library():
    code = f"import sys, fusecost; fusecost.plan(fusecost.load_graph({str(EXAMPLE)!r})); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert "numpy" in loaded
    assert not {"lightgbm", "pandas", "sklearn", "scipy", "onnx", "fastapi", "httpx", "torch"}.intersection(loaded)


def test_the_plan_command_loads_no_pandas():
    code = f"import sys; from fusecost.cli.main import main; main(['plan', {str(EXAMPLE)!r}]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert "fusecost.search.planning" in loaded
    assert not {"pandas", "pyarrow", "sklearn"}.intersection(loaded)


def test_the_python_in_the_docs_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL):
        exec(block, names)
    assert names["plan"].groups
