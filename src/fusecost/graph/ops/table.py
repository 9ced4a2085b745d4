"""The op table: the one vocabulary that every dialect maps onto.

Costs are per element, in additions; they only weigh ops within a work class, whose price is fitted.
"""

from fusecost.graph.ops import geometry, views
from fusecost.graph.ops import inference as infer
from fusecost.graph.ops.call import LookupRule, Op, Rule, ViewRule
from fusecost.graph.ops.kinds import Category, Compute, Form, Work

_CHEAP = (Work.SIMPLE, Work.COMPARE, Work.SELECT, Work.CONVERT, Work.INDEX)


def _pointwise(name: str, work: Work = Work.SIMPLE, cost: int = 1, rule: Rule | None = None) -> Op:
    is_cheap = work in _CHEAP
    if rule is None and work is Work.COMPARE:
        rule = infer.predicate
    elif rule is None:
        rule = infer.pointwise if is_cheap else infer.floating
    category = Category.SIMPLE if is_cheap or work is Work.DIVIDE else Category.COMPLEX
    keeps_floats = rule in (infer.pointwise, infer.floating) and work is not Work.SELECT
    return Op(name, Form.POINTWISE, Compute.ELEMENTWISE, category, rule, work, cost, keeps_floats=keeps_floats)


def _view(name: str, rule: ViewRule, compute: Compute, category: Category) -> Op:
    return Op(name, Form.VIEW, compute, category, infer.viewed(rule), cost=0, view=rule)


def _reshape(name: str, rule: ViewRule) -> Op:
    return _view(name, rule, Compute.RESHAPE, Category.RESHAPE)


def _slice(name: str, rule: ViewRule) -> Op:
    return _view(name, rule, Compute.OPAQUE, Category.CONCAT_SLICE)


def _placing(name: str, form: Form, rule: Rule) -> Op:
    return Op(name, form, Compute.OPAQUE, Category.CONCAT_SLICE, rule, Work.SELECT)


def _lookup(name: str, rule: LookupRule, shapes: Rule | None = None) -> Op:
    shapes = shapes or infer.looked_up(rule)
    return Op(name, Form.LOOKUP, Compute.OPAQUE, Category.COMPLEX, shapes, Work.INDEX, 2, lookup=rule)


def _reduce(name: str, rule: Rule = infer.reduce, cost: int = 1) -> Op:
    return Op(name, Form.REDUCE, Compute.REDUCE, Category.REDUCE, rule, cost=cost)


def _accumulate(name: str, form: Form, rule: Rule, cost: int = 1) -> Op:
    return Op(name, form, Compute.OPAQUE, Category.ACCUMULATE, rule, cost=cost)


def _activation(name: str, rule: Rule = infer.same) -> Op:
    return Op(name, Form.COMPOSITE, Compute.ELEMENTWISE, Category.COMPLEX, rule)


def _normalization(name: str, rule: Rule = infer.same) -> Op:
    return Op(name, Form.COMPOSITE, Compute.REDUCE, Category.COMPLEX, rule)


def _library(name: str, category: Category, rule: Rule = infer.declared, cost: int = 1) -> Op:
    return Op(name, Form.LIBRARY, Compute.OPAQUE, category, rule, cost=cost)


UNKNOWN = _library("unknown", Category.COMPLEX)

_TABLE = (
    _pointwise("add"),
    _pointwise("sub"),
    _pointwise("mul"),
    _pointwise("fma"),
    _pointwise("square"),
    _pointwise("neg"),
    _pointwise("abs"),
    _pointwise("sign", cost=3),
    _pointwise("relu"),
    _pointwise("maximum", cost=2),
    _pointwise("minimum", cost=2),
    _pointwise("round"),
    _pointwise("bitwise"),
    _pointwise("logical", rule=infer.predicate),
    _pointwise("compare", Work.COMPARE),
    _pointwise("where", Work.SELECT),
    _pointwise("copy", cost=0, rule=infer.same),
    _pointwise("cast", Work.CONVERT, rule=infer.cast),
    _pointwise("div", Work.DIVIDE, 4),
    _pointwise("mod", Work.DIVIDE, 12, infer.pointwise),
    _pointwise("pool_indices", Work.INDEX, 24, infer.indices),
    _pointwise("reciprocal", Work.DIVIDE, 4),
    _pointwise("sqrt", Work.DIVIDE, 6),
    _pointwise("rsqrt", Work.DIVIDE, 10),
    _pointwise("exp", Work.EXP, 16),
    _pointwise("sigmoid", Work.EXP, 20),
    _pointwise("log", Work.LOG, 28),
    _pointwise("log1p", Work.LOG, 32),
    _pointwise("sin", Work.TRIG, 16),
    _pointwise("cos", Work.TRIG, 16),
    _pointwise("tan", Work.TRIG, 24),
    _pointwise("tanh", Work.TANH, 40),
    _pointwise("hyperbolic", Work.TANH, 40),
    _pointwise("erf", Work.ERF, 24),
    _pointwise("atan", Work.SPECIAL, 36),
    _pointwise("pow", Work.SPECIAL, 64, infer.pointwise),
    _pointwise("special", Work.SPECIAL, 64),
    Op("fill", Form.FILL, Compute.BROADCAST, Category.BROADCAST, infer.fill, cost=0),
    Op("iota", Form.FILL, Compute.BROADCAST, Category.BROADCAST, infer.iota, Work.INDEX),
    _reshape("identity", views.same),
    _reshape("reshape", views.reshape),
    _reshape("flatten", views.flatten),
    _reshape("squeeze", views.squeeze),
    _reshape("unsqueeze", views.unsqueeze),
    _view("permute", views.permute, Compute.OPAQUE, Category.RESHAPE),
    _view("depth_to_space", views.depth_to_space, Compute.OPAQUE, Category.RESHAPE),
    _view("space_to_depth", views.space_to_depth, Compute.OPAQUE, Category.RESHAPE),
    _view("expand", views.expand, Compute.BROADCAST, Category.BROADCAST),
    _view("tile", views.tile, Compute.BROADCAST, Category.BROADCAST),
    _slice("slice", views.slice_),
    _slice("select", views.select),
    _slice("split", views.split),
    _slice("unbind", views.unbind),
    _slice("unfold", views.unfold),
    _placing("concat", Form.CONCAT, infer.concat),
    _placing("stack", Form.COMPOSITE, infer.stack),
    _placing("pad", Form.INSERT, infer.pad),
    _placing("slice_scatter", Form.INSERT, infer.same),
    _placing("select_scatter", Form.INSERT, infer.same),
    _lookup("take", geometry.take),
    _lookup("take_elements", geometry.take_elements),
    _lookup("take_nd", geometry.take_nd),
    _lookup("take_slices", geometry.take_slices, infer.declared),
    _lookup("index", geometry.index),
    _lookup("reorder", geometry.reorder),
    _lookup("mirror_pad", geometry.remap, infer.pad),
    _lookup("resize", geometry.remap, infer.declared),
    _reduce("sum", infer.accumulated(infer.reduce)),
    _reduce("mean"),
    _reduce("prod", infer.accumulated(infer.reduce)),
    _reduce("extremum", cost=2),
    _reduce("any", infer.reduce_to("bool")),
    _reduce("argmax", infer.reduce_to("int64"), 6),
    _reduce("extremum_with_index", infer.reduce_to(None, "int64"), 8),
    _reduce("var_mean", infer.reduce_to(None, None), 4),
    _accumulate("cumsum", Form.SCAN, infer.accumulated(infer.same)),
    _accumulate("avg_pool", Form.WINDOW, infer.pool),
    _accumulate("max_pool", Form.WINDOW, infer.pool, 2),
    _accumulate("adaptive_pool", Form.WINDOW, infer.declared),
    _accumulate("pool_backward", Form.SPREAD, infer.second_input, 6),
    _activation("gelu"),
    _activation("silu"),
    _activation("mish"),
    _activation("softplus"),
    _activation("softsign"),
    _activation("elu"),
    _activation("leaky_relu"),
    _activation("threshold"),
    _activation("clamp"),
    _activation("hardsigmoid"),
    _activation("hardswish"),
    _activation("dropout", infer.with_second("bool")),
    _activation("triangle"),
    _activation("bias_add"),
    _activation("batch_norm"),
    _activation("quantize", infer.declared),
    _activation("dequantize", infer.declared),
    _activation("one_hot", infer.declared),
    _activation("rotary"),
    _activation("glu", infer.halved),
    _activation("foreach", infer.each_of_first_list),
    _placing("diagonal", Form.COMPOSITE, infer.diagonal),
    _placing("diagonal_scatter", Form.COMPOSITE, infer.same),
    _placing("masked_index", Form.COMPOSITE, infer.masked_index),
    _placing("binary_search", Form.COMPOSITE, infer.positions),
    _normalization("softmax_statistics", infer.softmax_statistics),
    _normalization("softmax"),
    _normalization("log_softmax"),
    _normalization("layer_norm", infer.layer_norm),
    _normalization("rms_norm", infer.layer_norm),
    _normalization("skip_norm", infer.skip_norm),
    _normalization("group_norm"),
    _normalization("norm", infer.reduce),
    _normalization("normalize"),
    _normalization("logsumexp", infer.reduce),
    _normalization("dynamic_quantize", infer.declared),
    _library("matmul", Category.CUBE, infer.matmul, 2),
    _library("einsum", Category.CUBE, cost=2),
    _library("recurrent", Category.CUBE, cost=2),
    _library("convolution", Category.CUBE, infer.convolution, 2),
    _library("convolution_backward", Category.CUBE, cost=4),
    _library("attention", Category.CUBE, infer.attention, 4),
    _library("attention_backward", Category.CUBE, cost=10),
    _library("scatter", Category.ACCUMULATE, infer.same, 4),
    _library("random", Category.COMPLEX, infer.fill, 32),
    _library("local_response_norm", Category.COMPLEX, infer.same, 32),
    _library("sort", Category.COMPLEX, cost=64),
    _library("fourier", Category.COMPLEX, cost=48),
    _library("linear_algebra", Category.COMPLEX),  # a factorisation or a solver
    _library("transfer", Category.COMPLEX),  # between devices, or to the host
    _library("control_flow", Category.COMPLEX, cost=0),  # its bodies do the work
    _library("filter", Category.COMPLEX, cost=4),
    _library("relayout", Category.RESHAPE),
    _library("as_strided", Category.RESHAPE, infer.fill, 0),
    _library("allocate", Category.BROADCAST, infer.fill, 0),
    UNKNOWN,
)
OPS = {op.name: op for op in _TABLE}
UPDATES = frozenset({"scatter", "slice_scatter", "select_scatter"})  # they change a part of their first input
