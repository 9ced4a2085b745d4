"""Files as the installed JAX writes them."""

import io
import runpy

import pytest
from hlo_files import PROGRAM, guessed_model, lines_of, read, runs_of, working

import fusecost
from fusecost.graph.ops.dialect import op_of
from fusecost.graph.ops.table import UNKNOWN
from fusecost.readers.hlo import converted, converter
from fusecost.readers.loading import read_content

jax = pytest.importorskip("jax")
jnp, lax = jax.numpy, jax.lax


def exported(shape):
    pytest.importorskip("flatbuffers")
    return jax.export.export(jax.jit(runpy.run_path(PROGRAM)["diffuse"]))(jax.ShapeDtypeStruct(shape, "float32"))


def bytecode(lowered):
    stream = io.BytesIO()
    lowered.compiler_ir().operation.write_bytecode(stream)
    return stream.getvalue()


def proto(lowered):
    return lowered.compiler_ir("hlo").as_serialized_hlo_module_proto()


def work_of(graph):
    return sorted((node.op, [graph.tensors[name].shape for name in node.outputs]) for node in working(graph).values())


@pytest.fixture(scope="module")
def lowered():
    return jax.jit(runpy.run_path(PROGRAM)["diffuse"]).lower(jax.ShapeDtypeStruct((256, 256), "float32"))


@pytest.fixture
def in_this_process(monkeypatch):
    """A process of its own would import JAX again for each file."""
    monkeypatch.setattr(converted, "_convert", converter.convert)


UNOPTIMISED_FORMS = {
    "proto": proto,
    "stablehlo": lambda lowered: lowered.as_text(debug_info=True),
    "bytecode": bytecode,
    "exported text": lambda _: exported((256, 256)).mlir_module(),
    "exported bytecode": lambda _: exported((256, 256)).mlir_module_serialized,
    "export": lambda _: exported((256, 256)).serialize(),
}


@pytest.mark.usefixtures("in_this_process")
@pytest.mark.parametrize("form", UNOPTIMISED_FORMS)
def test_every_unoptimised_form_is_the_same_graph(lowered, form):
    graph = read(UNOPTIMISED_FORMS[form](lowered))
    assert work_of(graph) == work_of(read(lowered.as_text("hlo")))
    assert (runs_of(graph, "tanh"), lines_of(graph, "tanh"), lines_of(graph, "concatenate")) == ([20], [8], [8, 9])


def test_an_optimised_proto_gets_the_plan_of_its_text(lowered):
    compiled = lowered.compile()
    content = compiled.runtime_executable().hlo_modules()[0].as_serialized_hlo_module_proto()
    from_proto, from_text = (fusecost.plan(read(each), guessed_model()) for each in (content, compiled.as_text()))
    assert from_proto == from_text
    assert from_proto.baseline == "compiler"


@pytest.mark.usefixtures("in_this_process")
def test_stablehlo_without_locations_has_no_lines(lowered):
    assert not any(source.place or source.line for source in read(lowered.as_text()).sources.values())


@pytest.mark.usefixtures("in_this_process")
def test_the_symbols_of_an_export_are_given_sizes(lowered):
    source = read_content(bytes(exported(jax.export.symbolic_shape("rows, 2*half")).serialize()))
    assert source.symbols == ("rows", "half")
    assert work_of(source.bind({"rows": 256, "half": 128})) == work_of(read(lowered.as_text("hlo")))
    with pytest.raises(fusecost.InputError, match="'half'"):
        source.bind({"rows": 256})


def test_library_calls_and_control_flow_are_known_before_and_after_optimisation():
    def program(x, key):
        solved = jnp.linalg.solve(x @ x.T, x)
        _, places = lax.top_k(jnp.sort(jnp.fft.rfft(solved).real, 0), 3)
        image = lax.conv(x[None, None], x[None, None, :3, :3], (1, 1), "SAME")
        noisy = x.at[places[:, 0]].add(jax.random.uniform(key, x.shape))
        nested = lax.fori_loop(0, 3, lambda _, a: lax.fori_loop(2, 7, lambda _, b: jnp.tanh(b), a) * 2, noisy)
        return lax.cond(x[0, 0] > 0, jnp.sin, jnp.cos, nested), jnp.cumsum(image, 2), jnp.argmax(x, 1)

    lowered = jax.jit(program).lower(jax.ShapeDtypeStruct((64, 64), "float32"), jax.eval_shape(jax.random.key, 0))
    for graph in (read(lowered.as_text("hlo")), read(lowered.compile().as_text())):
        assert [node.op for node in graph.nodes if op_of(node) is UNKNOWN] == []
        assert (runs_of(graph, "tanh"), runs_of(graph, "sine"), graph.warnings) == ([15], [0.5], ())
        plan = fusecost.plan(graph, guessed_model())
        assert sorted(name for group in plan.groups for name in group.nodes) == sorted(working(graph))


@pytest.mark.parametrize(
    ("damaged", "cause"),
    [
        (lambda lowered: proto(lowered)[:-200], "jaxlib cannot read it as an HLO proto"),
        (lambda lowered: bytecode(lowered)[:-200], "jaxlib cannot read it as StableHLO"),
        (lambda lowered: lowered.as_text().replace("tanh", "tanj"), r"StableHLO: line \d+: .*stablehlo.tanj"),
    ],
    ids=["proto", "bytecode", "text"],
)
def test_a_damaged_file_is_refused(lowered, damaged, cause):
    with pytest.raises(fusecost.InputError, match=cause):
        read(damaged(lowered))
