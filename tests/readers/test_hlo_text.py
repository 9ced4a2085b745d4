import json
import re

import pytest
from helpers import FIXTURES
from hlo_files import OPTIMISED, SUM, UNOPTIMISED, guessed_model, lines_of, module, read, runs_of, working

import fusecost
from fusecost.graph.types import Block, Source
from fusecost.readers.graph_json import graph_to_json

X = "x = f32[8,4] parameter(0)"
BOTH = pytest.mark.parametrize("path", [OPTIMISED, UNOPTIMISED], ids=["optimised", "unoptimised"])


def loop(first=0, step=1, limit="s32[] constant(10)", test="compare(i, limit), direction=LT", config=""):
    before = f"""
    body {{
      state = (s32[], f32[64]) parameter(0)
      i = s32[] get-tuple-element(state), index=0
      v = f32[64] get-tuple-element(state), index=1
      step = s32[] constant({step})
      next = s32[] add(i, step)
      sin = f32[64] sine(v)
      ROOT after = (s32[], f32[64]) tuple(next, sin)
    }}
    condition {{
      state = (s32[], f32[64]) parameter(0)
      i = s32[] get-tuple-element(state), index=0
      limit = {limit}
      ROOT goes_on = pred[] {test}
    }}
    """
    return module(
        "x = f32[64] parameter(0)",
        f"first = s32[] constant({first})",
        "neg = f32[64] negate(x)",
        "start = (s32[], f32[64]) tuple(first, neg)",
        f"ROOT loop = (s32[], f32[64]) while(start), condition=condition, body=body{config}",
        before=before,
    )


def test_an_optimised_module_keeps_its_own_kernels():
    graph = fusecost.load_graph(OPTIMISED)
    nodes = working(graph)
    ops = [nodes[name].op.removeprefix("hlo.") for name in graph.fused["multiply_add_fusion"]]
    assert ops == ["subtract", "tanh", "concatenate", "subtract", "multiply", "add"]
    assert (graph.compiled_for, graph.threads, graph.warnings) == ("xla", 2, ())
    [body] = nodes["ynn_fusion"].bodies
    assert [node.op for node in body.graph.nodes] == ["hlo.reduce.add"]
    assert not fusecost.load_graph(UNOPTIMISED).fused


def test_an_op_that_xla_copied_into_two_fusions_is_one_node():
    fused = "{0} {{\n p = f32[8,4] parameter(0)\n e = f32[8,4] exponential(p)\n ROOT r = f32[8,4] {0}(e)\n}}\n"
    graph = read(
        module(
            X,
            "a = f32[8,4] fusion(x), kind=kLoop, calls=sine",
            "b = f32[8,4] fusion(x), kind=kLoop, calls=cosine",
            "ROOT both = (f32[8,4], f32[8,4]) tuple(a, b)",
            before=fused.format("sine") + fused.format("cosine"),
        )
    )
    assert graph.fused == {"a": ("e", "a"), "b": ("e", "b")}


def test_a_layout_gives_strides():
    graph = read(module(X, "ROOT y = f32[8,4]{0,1} copy(x)"))
    assert (graph.tensors["x"].strides, graph.tensors["y"].strides) == (None, (1, 8))


@BOTH
def test_nodes_know_their_lines_and_how_often_they_run(path):
    graph = fusecost.load_graph(path)
    assert (runs_of(graph, "tanh"), runs_of(graph, "compare")) == ([20], [21])
    assert (lines_of(graph, "tanh"), lines_of(graph, "concatenate")) == ([8], [8, 9])
    assert graph.sources["while.5"] == Source("examples/diffuse.py", 13, "jit(diffuse)/while")


def test_a_line_may_be_in_the_metadata_itself():
    metadata = r'metadata={op_name="a}, b=\"c\"" source_file="caf\303\251.py" source_line=7}'
    graph = read(
        module(X, f"ROOT y = f32[4,8] transpose(x), {metadata}, dimensions={{1,0}}", header=", is_scheduled=true")
    )
    assert graph.sources["y"] == Source("café.py", 7, 'a}, b="c"')


@pytest.mark.parametrize(
    ("text", "trips"),
    [
        (loop(), 10),
        (loop(first=1, step=4), 3),
        (loop(first=20), 0),
        (loop(test="compare(i, limit), direction=LE"), 11),
        (loop(first=30, step=-5, test="compare(limit, i), direction=LT"), 4),
        (loop(step=2, test="compare(i, limit), direction=NE"), 5),
        (loop(limit="s32[] negate(i)", config=', backend_config={"known_trip_count":{"n":"7"}}'), 7),
    ],
    ids=range(7),
)
def test_trips_are_counted(text, trips):
    graph = read(text)
    assert (runs_of(graph, "sine"), runs_of(graph, "compare"), graph.warnings) == ([trips], [trips + 1], ())


@pytest.mark.parametrize(
    "text",
    [loop(limit="s32[] negate(i)"), loop(step=-1), loop(step=3, test="compare(i, limit), direction=NE")],
    ids=range(3),
)
def test_unknown_trips_are_assumed_until_they_are_given(text):
    assumed, given = read(text), read(text, **{"loop:trips": 50})
    assert runs_of(assumed, "sine") == [1]
    assert "--dim loop:trips=COUNT" in assumed.warnings[0]
    assert (runs_of(given, "sine"), given.warnings) == ([50], ())


def test_a_body_costs_each_trip_and_fuses_with_nothing_outside():
    candidates = [{"nodes": ["sin"]}, {"nodes": ["neg", "sin"]}, {"nodes": ["goes_on", "next"]}]
    (few, *across), (many, *_) = (
        fusecost.score(read(loop(), **{"loop:trips": trips}), candidates, guessed_model()) for trips in (2, 200)
    )
    assert many.time_us == pytest.approx(100 * few.time_us)
    assert [score.reason.code for score in across] == ["cycle", "boundary"]


def test_branches_share_a_run():
    branch = "{0} {{\n p = f32[8,4] parameter(0)\n ROOT r = f32[8,4] {0}(p)\n}}\n"
    graph = read(
        module(
            X,
            "which = s32[] parameter(1)",
            "ROOT y = f32[8,4] conditional(which, x, x), branch_computations={sine, cosine}",
            before=branch.format("sine") + branch.format("cosine"),
        )
    )
    assert runs_of(graph, "sine") == runs_of(graph, "cosine") == [0.5]


@pytest.mark.parametrize(("header", "in_place"), [("", None), (", input_output_alias={ {}: (0, {}, may-alias) }", 1)])
def test_only_a_donated_argument_is_updated_in_place(header, in_place):
    update = "i = s32[] parameter(1)", "u = f32[1,4] parameter(2)", "ROOT y = f32[8,4] dynamic-update-slice(x, u, i, i)"
    assert working(read(module(X, *update, header=header)))["y"].attrs.get("in_place") == in_place


def test_control_predecessors_order_nodes():
    graph = read(module(X, "b = f32[8,4] sine(x), control-predecessors={%a}", "a = f32[8,4] cosine(x)"))
    assert [(node.name, node.after) for node in graph.nodes] == [("a", ()), ("b", ("a",))]


@pytest.mark.parametrize(
    ("instruction", "device"),
    [
        ("ROOT y = f32[8,4]{1,0:T(8,128)} sine(x)", "tpu"),
        ('y = f32[8] custom-call(x), custom_call_target="__gpu$TopK"', "cuda"),
    ],
)
def test_a_module_for_another_device_says_so(instruction, device):
    graph = read(module(X, instruction))
    assert graph.compiled_for == device
    assert "no shipped model has timed" in graph.warnings[0]


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "// dumped\n" + text.replace("\n", "\r"),
        lambda text: text.replace("%", "").replace("ROOT ", "/* result */ ROOT\t"),
        lambda text: text.replace("tanh(%", "tanh(f32[256,256]{1,0} %").replace(", metadata", ",\n metadata"),
    ],
    ids=["windows", "carriage returns", "no sigils", "typed operands"],
)
def test_other_spellings_give_the_same_graph(respell):
    assert graph_to_json(read(respell(OPTIMISED.read_text()))) == graph_to_json(fusecost.load_graph(OPTIMISED))


@BOTH
def test_a_module_that_is_cut_short_anywhere_is_refused(path):
    text = re.sub(r", metadata=\{.*?\}", "", path.read_text()).rstrip()
    for end in range(0, len(text), 3):
        with pytest.raises(fusecost.InputError):
            read(text[:end])
    with pytest.raises(fusecost.InputError, match=r"line \d+: the module is cut short, inside the computation 'main"):
        read(text[:-20])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (module(X, "y = f32[8,4] sine(z)"), "line 4: 'y' needs 'z', which is not defined"),
        (module(X, "x = f32[8,4] sine(x)"), "line 4: 'x' is defined twice"),
        (module(X, "a = f32[8,4] sine(b)", "b = f32[8,4] sine(a)"), "depends on itself"),
        (module(X, "y = sine(x)"), "line 4: 'y' has no shape"),
        (module(X, "y = f32[8,5] sine(x)"), "line 4: 'y' has a shape that does not follow"),
        (
            module(X, "z = f32[3] parameter(1)", "a = f32[8,4] sine(x)", "b = f32[8,4] sine(z)"),
            "line 6: 'b' has a shape",
        ),
        (module(X, "y = f32[8,4] add(x)"), "wrong number of operands"),
        (module(X, "y = f32[2,4] slice(x), slice={[7:9], [0:4]}"), "does not follow"),
        (module(X, "y = f32[2,4] slice(x), slice={[0-2], [0:4]}"), "cannot read the attribute slice"),
        (module("x = q32[8] parameter(0)"), "line 3: the shape 'q32[8]' has an unknown type"),
        (module("x = f32[?] parameter(0)"), "has an open size"),
        (module("x = f32[8,4]{0,0} parameter(0)"), "does not list each axis once"),
        (module("x = f32[8] parameter(1)"), "must have a number of its own"),
        (module(X, "y = f32[8,4] call(x), to_apply=gone"), "calls 'gone', but the module has no such computation"),
        (module(X, "y = f32[] call(x, x), to_apply=sum", before=SUM), "does not fit the parameters"),
        (module(X, "y = f32[8,4] call(x), to_apply=main"), "calls itself"),
        (module(X, "ROOT a = f32[8,4] sine(x)", "ROOT b = f32[8,4] sine(x)"), "second ROOT"),
        (module(X) + module(X), "line 5: a second module starts here"),
        ("BufferAssignment:\nallocation 0: size 4", "_optimizations.txt"),
        ("{ lambda ; a:f32[3]. let b:f32[3] = sin a in (b,) }", "a jaxpr"),
    ],
    ids=range(20),
)
def test_a_fault_is_named(text, cause):
    with pytest.raises(fusecost.InputError, match=re.escape(cause)):
        read(text)


def test_calls_that_double_at_each_level_are_refused():
    level = "f{0} {{ p = f32[] parameter(0) q = f32[] call(p), to_apply=f{1} r = f32[] call(q), to_apply=f{1} }}\n"
    before = "f0 {\n p = f32[] parameter(0)\n}\n" + "".join(level.format(n + 1, n) for n in range(40))
    with pytest.raises(fusecost.InputError, match="past the limit"):
        read(module("x = f32[] parameter(0)", "y = f32[] call(x), to_apply=f40", before=before))


@BOTH
def test_graph_json_holds_all_of_it(path):
    graph = fusecost.load_graph(path)
    again = read(json.dumps(graph_to_json(graph)))
    for field in ("tensors", "fused", "threads", "blocks", "sources", "inlined", "compiled_for"):
        assert getattr(again, field) == getattr(graph, field)
    assert fusecost.plan(again, guessed_model()) == fusecost.plan(graph, guessed_model())


def test_stored_files_keep_their_meaning():
    """Never regenerate these fixtures."""
    new, old = (fusecost.load_graph(FIXTURES / name) for name in ("graph-v1-hlo.json", "graph-v1.json"))
    assert new.blocks["while.5/condition"] == Block(("wrapped_compare",), 21)
    assert (len(new.fused["multiply_add_fusion"]), new.threads, lines_of(new, "tanh")) == (6, 2, [8])
    assert graph_to_json(old).keys().isdisjoint({"fused", "threads", "blocks", "sources"})
    stored = json.loads((FIXTURES / "plan-v1.json").read_text())
    plan = fusecost.Plan.from_json(stored)
    assert (plan.baseline, plan.baseline_us) == ("unfused", pytest.approx(stored["baseline_us"]))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"fused": {"k": ["gone"]}}, "'gone'"),
        ({"threads": 0}, "'threads' must be"),
        ({"blocks": {"b": {"nodes": ["y"], "runs": -1}}}, "'runs' must be"),
        ({"blocks": {"a": {"nodes": ["y"]}, "b": {"nodes": ["y"]}}}, "in another block"),
        ({"sources": {"y": {"line": "7"}}}, "'line' must be"),
    ],
    ids=range(5),
)
def test_a_fault_in_the_fields_of_graph_json_is_named(fields, cause):
    with pytest.raises(fusecost.InputError, match=cause):
        fusecost.load_graph(graph_to_json(read(module(X, "y = f32[8,4] sine(x)"))) | fields)
