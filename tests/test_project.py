import ast
import re
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name

import pytest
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
    "measure store",
    "service",
    "compilers",
    "cli",
]
LAYER_OF = {part: layer for layer, parts in enumerate(LAYERS) for part in parts.split()}


def imports_of(package):
    """By module, those of the package that it imports anywhere: in a function or under TYPE_CHECKING too."""
    # A recursive glob does not follow the parts that are links.
    paths = [*package.glob("*.py"), *(path for part in package.glob("*/") for path in part.rglob("*.py"))]
    modules = {dotted(path.relative_to(package.parent).with_suffix("")): path for path in paths}
    imports = {module: set() for module in modules}
    for module, path in modules.items():
        for statement in ast.walk(ast.parse(path.read_text())):
            if isinstance(statement, ast.Import):
                imports[module].update(alias.name for alias in statement.names)
            elif isinstance(statement, ast.ImportFrom):
                folder = dotted(path.parent.relative_to(package.parent))
                source = resolve_name("." * statement.level + (statement.module or ""), folder)
                members = (f"{source}.{alias.name}" for alias in statement.names)
                imports[module].update(member if member in modules else source for member in members)
    return {module: imported & modules.keys() for module, imported in imports.items()}


def dotted(path):
    return ".".join(path.parts).removesuffix(".__init__")


@pytest.fixture(scope="module")
def imports():
    return imports_of(PACKAGE)


def test_parts_import_only_from_earlier_layers(imports):
    assert set(LAYER_OF) == {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    part_of = {module: module.partition(".")[2].partition(".")[0] for module in imports}
    assert set(part_of.values()) >= set(LAYER_OF)
    for module, part in part_of.items():
        for other in imports[module] if part in LAYER_OF else ():
            if part_of[other] not in (part, ""):
                assert LAYER_OF[part_of[other]] < LAYER_OF[part], f"{module} imports {other}"


def test_modules_import_each_other_without_a_cycle(imports):
    TopologicalSorter(imports).prepare()


@pytest.mark.parametrize(
    "source",
    [
        "def f():\n    import toy.a",
        "if TYPE_CHECKING:\n    from toy.a import A",
        "from toy import a",
        "from .. import a",
    ],
)
def test_a_cycle_is_found_however_it_is_written(tmp_path, source):
    (tmp_path / "toy" / "part").mkdir(parents=True)
    (tmp_path / "toy" / "a.py").write_text("from toy.part.b import B")
    (tmp_path / "toy" / "part" / "b.py").write_text(source)
    with pytest.raises(CycleError):
        TopologicalSorter(imports_of(tmp_path / "toy")).prepare()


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
