"""The command that says why two nodes are fused or not."""

from argparse import Namespace

from fusecost.cli.graph_inputs import bind, model_or_service, search_options
from fusecost.cli.output import print_json, warn
from fusecost.graph.types import Source
from fusecost.model.cost_model import CostModel
from fusecost.readers.loading import read_file
from fusecost.report import explanation
from fusecost.report.verdicts import time_text
from fusecost.support.prose import printable


def explain(args: Namespace) -> int:
    graph, options = bind(read_file(args.graph), args, args.fused), search_options(args)
    with model_or_service(args, graph, options) as model:
        if isinstance(model, CostModel):
            answer = explanation.explain(graph, args.first, args.second, model, options)
        else:
            answer = model.explain(graph, args.first, args.second, options)
    if args.json:
        print_json(answer)
        return 0
    lines = [f"{args.first} and {args.second} were {'fused' if answer['fused'] else 'not fused'}: {answer['text']}"]
    if reasons := answer.get("reasons"):
        lines += ["", f"If fused ({answer['p_gain']:.0%} likely to gain; {answer['basis']}):"]
        effects = [f"{'+' if each['effect_us'] > 0 else '-'}{time_text(abs(each['effect_us']))}" for each in reasons]
        lines += [f"  {effect:>{max(map(len, effects))}}  {each['text']}" for effect, each in zip(effects, reasons)]
    if answer["groups"]:
        lines += ["", *(f"group: {' '.join(names)}" for names in answer["groups"])]
    origins = [_origin(name, Source(**source)) for name, source in zip(answer["nodes"], answer["sources"]) if source]
    if origins:
        lines += ["", *origins]
    print(*map(printable, lines), sep="\n")
    warn([*graph.warnings, *filter(None, [answer.get("note")])])
    return 0


def _origin(name: str, source: Source) -> str:
    return f"{name} is from {', '.join(filter(None, (source.place, source.op_name))) or 'an unknown line'}"
