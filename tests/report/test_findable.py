"""Every name in a file leads to the node that does its work."""

import re

from helpers import EXAMPLE

import fusecost
from fusecost.graph.dataflow import dataflow_of
from fusecost.readers.loading import read_content
from fusecost.report.findable import findable_names

COPIES = """HloModule copies, is_scheduled=true
one { a = f32[64] parameter(0)
  sine.1 = f32[64] sine(a)
  ROOT negated = f32[64] negate(sine.1) }
two { b = f32[64] parameter(0)
  sine.2 = f32[64] sine(b)
  left = f32[64] abs(sine.2)
  right = f32[64] exponential(b)
  ROOT both = (f32[64], f32[64]) tuple(left, right) }
ENTRY main { x = f32[64] parameter(0)
  first = f32[64] fusion(x), kind=kLoop, calls=one
  second = (f32[64], f32[64]) fusion(x), kind=kLoop, calls=two
  ROOT all = (f32[64], (f32[64], f32[64])) tuple(first, second) }
"""
BRANCHES = """<ir_version: 8, opset_import: ["": 18]>
g (bool c, float[8] x) => (float[8] y) {
  [outer] y = If(c) <
    then_branch = t () => (float[8] a) { [shape] s = Shape(x)  [sine] v = Sin(x)  [reshape] a = Reshape(v, s) },
    else_branch = e () => (float[8] b) {
      [inner] b = If(c) <
        then_branch = tt () => (float[8] p) { [deep] p = Neg(x) },
        else_branch = ee () => (float[8] q) { q = Abs(x) }> }> }
"""


def leads(text):
    """By name, that of its node."""
    source = read_content(text.encode())
    nodes = dataflow_of(graph := source.bind()).nodes
    found = findable_names(graph, fusecost.plan(graph), source.names())
    return {each.name: None if each.node is None else nodes[each.node].name for each in found} | {
        each.name: each.name for each in nodes
    }


def test_every_name_of_optimised_hlo_leads_to_a_kernel():
    text = EXAMPLE.with_name("diffuse.hlo").read_text()
    found = leads(text)
    assert {name for name in re.findall(r"%([\w.\-]+)", text) if found[name] is None} == {"main.7"}
    assert found["add.2"] == found["fused_computation.1"] == "multiply_add_fusion"
    assert found["reduce_sum.0"] == found["reduce_sum.5"] == "ynn_fusion"


def test_a_copy_of_an_op_and_each_root_of_a_fusion_lead_to_their_own_nodes():
    found = leads(COPIES)
    assert [found[name] for name in ("sine.2", "negated", "left", "right")] == [
        "sine.1",
        "first",
        "second:0",
        "second:1",
    ]


def test_all_inside_an_if_leads_to_it():
    found = leads(BRANCHES)
    assert {found[name] for name in ("shape", "s", "sine", "v", "reshape", "inner", "deep", "q")} == {"outer"}
