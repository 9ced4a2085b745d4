"""Writes docs/results.md, its plot and the README's summary from what record.py has stored."""

import json
import re
from pathlib import Path
from statistics import geometric_mean, median
from string import Template

from record import ROOT, STORED, shipped_digests

PUBLIC = ("torch", "torch-2-threads", "torch-2-threads-intel", "jax", "jax-2-threads")
AS_TEXT = ("planning", "serving", "partitions", "batch-scoring", "intake", "training", "search-quality")
AS_MARKDOWN = ("torch-blocks", "loop-agreement", "forgetting")
SETTINGS = {"model": "Model alone", "default": "No options", "tuned": "Tuned"}
NOISE = {"stock again": "Stock again"}


class Run:
    def __init__(self, name):
        self.record = json.loads((STORED / f"{name}.json").read_text())
        self.lines = self.record["output"]
        self.model = "xla-cpu" if name.startswith("jax") else "inductor-cpu"

    @property
    def cases(self):
        return list(map(json.loads, self.lines))

    @property
    def blind_cases(self):
        return [case for case in self.cases if case["is_blind"]]

    @property
    def setting(self):
        first = self.cases[0]
        return f"{first['release']}, {first['threads']} thread{'s' * (first['threads'] > 1)}"

    @property
    def label(self):
        """Runs of one setting differ in their processor."""
        return f"{self.setting}, {len(self.blind_cases)} functions, {self.record['device']}"

    @property
    def origin(self):
        is_stale = self.record["models"][self.model] != shipped_digests()[self.model]
        warning = f" That was with an earlier `{self.model}`." if is_stale else ""
        return f"From `{self.record['command']}`, on {self.record['device']}.{warning}"


def table(header, rows):
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def summed_up(cases, columns, summary=geometric_mean):
    found = ([case["speedups"][name] for case in cases if name in case["speedups"]] for name in columns)
    return [f"{summary(speedups):.2f}" if speedups else "" for speedups in found]


def of_cases(cases, columns, label, ranked_by):
    rows = [[label(case), f"{case['stock_ms']:.1f}", *summed_up([case], columns)] for case in cases]
    order = sorted(range(len(cases)), key=lambda at: -cases[at]["speedups"][ranked_by])
    return table(["", "Stock, ms", *columns.values()], [rows[at] for at in order])


def of_means(groups, columns):
    rows = [[f"{label} ({len(cases)})", *summed_up(cases, columns)] for label, cases in groups.items()]
    worst = ["the worst", *summed_up(next(iter(groups.values())), columns, min)]
    return table(["", *columns.values()], [*rows, worst])


def public_gains(runs):
    rows = []
    for run in runs:
        cases = run.blind_cases
        added = median(case["seconds"]["default"] - case["seconds"]["stock"] for case in cases)
        worst = ", ".join(summed_up(cases, ("model", "default"), min))
        rows.append([run.label, *summed_up(cases, SETTINGS), worst, f"{added:.1f} s"])
    return table(["", *SETTINGS.values(), "The worst of the first two", "Added to a first compile, median"], rows)


def public_costs(run):
    cases = run.blind_cases
    seconds = [case["seconds"] for case in cases]
    return [
        run.label,
        f"{sum(case['is_changed'] for case in cases)} of {len(cases)}",
        f"{median(each['stock'] for each in seconds):.1f} s",
        f"{max(each['default'] - each['stock'] for each in seconds):.1f} s",
        f"{median(each['default again'] - each['stock again'] for each in seconds):.2f} s",
        " to ".join(summed_up(cases, NOISE, min) + summed_up(cases, NOISE, max)),
    ]


def public():
    runs = list(map(Run, PUBLIC))
    header = ["With no options", "Changed", "Stock's compile", "Most added", "Added to the next run", "Stock again"]
    return "\n\n".join([public_gains(runs), table(header, map(public_costs, runs))])


def public_cases():
    def label(case):
        flags = "†" * (not case["is_blind"]) + "‡" * (not case["same_results"])
        return f"{case['case']}{flags} ({case['source'].partition(':')[0]})"

    parts = []
    for run in map(Run, ("torch", "jax")):
        columns = SETTINGS | ({"eager": "Eager"} if "eager" in run.cases[0]["speedups"] else {})
        parts += [f"### {run.setting}", run.origin, of_cases(run.cases, columns, label, "default")]
    return "\n\n".join(parts)


def jax_programs():
    def label(case):
        return f"{case['program']}{'†' * case['is_in_study']}" + (f" ({case['library']})" if case["library"] else "")

    run, columns = Run("jax-programs"), {"rule": "The rule", "fusecost": "Model alone"}
    cases = run.cases
    groups = {"all": cases, "those with †": [case for case in cases if case["is_in_study"]]}
    facts = (
        f"With jax {cases[0]['jax']}, the pass added a median of {median(c['compile_added'] for c in cases):.0%} "
        f"to a compile, and at most {max(case['compile_added'] for case in cases):.0%}."
    )
    tables = of_means(groups, columns | NOISE), of_cases(cases, columns, label, "fusecost")
    return "\n\n".join([f"{run.origin} {facts}", *tables])


def tvm():
    def label(case):
        return case["case"] + "†" * case["lacks_products"] + "‡" * (not case["same_results"])

    run, columns = Run("tvm"), {name: name for name in ("Free", "Amended", "Cautious", "Tuned")}
    cases = run.cases
    groups = {"all": cases, "without lorenz_step": [case for case in cases if case["case"] != "lorenz_step"]}
    tables = of_means(groups, columns | NOISE), of_cases(cases, columns, label, "Free")
    return "\n\n".join([f"{run.origin} The compiler is {cases[0]['release']}.", *tables])


def as_printed(name):
    run = Run(name)
    printed = "\n".join(run.lines).strip()
    return f"{run.origin}\n\n" + (printed if name in AS_MARKDOWN else f"```text\n{printed}\n```")


def texts():
    """By path."""
    parts = {part.__name__: part() for part in (public, public_cases, jax_programs, tvm)}
    parts |= {name.replace("-", "_"): as_printed(name) for name in (*AS_TEXT, *AS_MARKDOWN)}
    page = Template(Path(__file__).with_name("page.md").read_text()).substitute(parts)
    summary = public_gains(map(Run, ("torch", "jax")))
    readme = re.sub(
        r"(?s)(<!-- results -->\n).*?(\n<!-- end -->)", rf"\1\n{summary}\n\2", (ROOT / "README.md").read_text()
    )
    return {ROOT / "docs" / "results.md": page, ROOT / "README.md": readme}


def plot(path):
    from matplotlib import pyplot, ticker

    pyplot.rcParams |= {"svg.hashsalt": "", "svg.fonttype": "none", "font.size": 8}
    figure, panes = pyplot.subplots(1, 2, figsize=(9, 3.8), layout="constrained", sharex=True)
    for pane, run in zip(panes, map(Run, ("torch", "jax"))):
        cases = sorted(run.blind_cases, key=lambda case: case["speedups"]["default"])
        names, speedups = [case["case"] for case in cases], [case["speedups"]["default"] for case in cases]
        pane.hlines(names, 1, speedups, color="#9bb8d9", linewidth=2)
        pane.plot(speedups, names, "o", color="#1f5fa8", markersize=4)
        pane.axvline(1, color="#555555", linewidth=0.8)
        pane.set(xscale="log", title=run.setting, xlabel="speedup over the compiler's own plan, with no options")
        pane.set_xticks([1, 2, 4, 8], ["1x", "2x", "4x", "8x"])
        pane.xaxis.set_minor_locator(ticker.NullLocator())
        pane.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    for path, text in texts().items():
        path.write_text(text)
    plot(ROOT / "docs" / "speedups.svg")
