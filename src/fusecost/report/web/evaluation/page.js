// The page of an evaluation.

const OPEN_CASES = 2, OPEN_REASONS = 3;

function errorTable(title, rows, leastUs, label = (row) => row.name) {
  const most = Math.max(...rows.map((row) => row.error ?? 0));
  const header = [title, "Timings", `From ${time(leastUs)}`, "Mean error", "", "Median ratio", "In 90% interval"];
  return table(header, rows.map((row) => [
    label(row), whole(row.count), whole(row.counted), percent(row.error), row.error !== null && bar(row.error / most, "fused"),
    `${row.bias.toFixed(2)}×`, percent(row.coverage),
  ]));
}

function baselineTable(report) {
  const fixed = (value) => value?.toFixed(3) ?? "–";
  const rows = [["the model", report], ...Object.entries(report.baselines)].map(([name, each]) =>
    [name.replace("_", " "), percent(each.mape), fixed(each.tau), percent(each.balanced_accuracy), fixed(each.over_optimum), percent(each.slower)]);
  return table(["", "Mean error", "tau", "Balanced accuracy", "Over optimum", "Slower"], rows);
}

function worstCase({ graph, times: [measured, predicted, low, high], nodes, node_count }, at) {
  const title = nodes.length < node_count ? `the first ${nodes.length} of ${count(node_count, "op")}` : count(node_count, "op");
  const verdict = predicted > measured ? `${figure(predicted / measured)}× too high` : `${figure(measured / predicted)}× too low`;
  const canvas = html("div", { class: "canvas" });
  const draw = () => refill(canvas, drawGraph([{ key: 0, title, kind: "fused", ops: nodes }], []));
  return html("details", { class: "case", open: at < OPEN_CASES && "", ontoggle: draw },
    html("summary", {}, html("b", {}, verdict), ` ${graph}: predicted ${time(predicted)} (${time(low)} to ${time(high)}), measured ${time(measured)}`),
    canvas);
}

// The worst cases of all, or of the family that the address names.
class WorstCases {
  constructor(view) {
    this.view = view;
    this.element = html("section", { class: "worst", tabindex: -1 });
    this.followAddress();
    addEventListener("hashchange", () => this.followAddress());
  }

  followAddress() {
    this.show(this.view.families.find((each) => each.name === readAddress().family));
  }

  choose(family) {
    writeAddress({ family: family?.name }, { isStep: true });
    this.show(family);
    this.element.focus();
    this.element.scrollIntoView();
  }

  show(family) {
    const cases = (family ?? this.view).worst;
    const among = family ? `${whole(family.count)} in ${family.name}` : whole(this.view.report.counts.timings);
    refill(this.element,
      html("h2", {}, `The worst cases: ${cases.length} of ${among}`),
      family && html("button", { class: "link", onclick: () => this.choose() }, "Show those of all families"),
      cases.map(worstCase));
  }
}

// How the measured times on this page differ from the rows of the files.
function timesBasis({ drift, dropped, dropped_count }) {
  const factors = drift && [...new Set([drift.least.toFixed(2), drift.most.toFixed(2)])].join(" to ");
  return html("div", { class: "basis soft" },
    html("p", {}, drift
      ? `Measured times are corrected for the machine's drift: going by a reference kernel that ran beside them, fusecost divided ${count(drift.count, "timing")} by ${factors}.`
      : "No measured time is corrected for the machine's drift, which takes the times of a reference kernel."),
    dropped.length
      ? html("details", { open: dropped.length <= OPEN_REASONS && "" }, html("summary", {}, `Dropped, and in no figure here: ${count(dropped_count, "row")}`),
        html("ul", { class: "scrolling" }, dropped.map((text) => html("li", {}, text))))
      : html("p", {}, "No row was dropped."));
}

function showEvaluation(view, parent) {
  const { report, families, points, least_us } = view;
  const worst = new WorstCases(view);
  const title = `${report.model.name} on ${view.name}`;
  const section = (heading, ...content) => html("section", {}, html("h2", {}, heading), content);
  const note = (text) => html("p", { class: "soft" }, text);
  const familyLink = (family) => html("button", { class: "link", title: family.name, onclick: () => worst.choose(family) }, shortened(family.name, 32));
  document.title = `${title} · fusecost`;
  parent.append(html("div", { class: "evaluation" },
    html("header", {},
      html("div", { class: "heading" },
        html("h1", {}, title),
        html("div", {}, `${count(report.counts.timings, "timing")}, ${count(report.counts.merges, "merge")}`),
        html("div", {}, `Every mean error is of the timings from ${time(least_us)} up: shorter ones are mostly the launch.`)),
      stat(percent(report.mape), "mean error"),
      stat(report.tau?.toFixed(3) ?? "–", "Kendall's tau"),
      stat(percent(report.coverage), "in the 90% interval")),
    html("p", { class: report.verdict.is_fit ? "soft" : "notice" }, report.verdict.sentences.join(" ")),
    timesBasis(view),
    report.warnings.map((warning) => html("p", { class: "notice" }, warning)),
    html("div", { class: "panels" },
      section("Predicted against measured", points.length > 0 && timesPlot(points),
        points.length < report.counts.timings && note(`${whole(points.length)} of the ${whole(report.counts.timings)} timings are drawn.`)),
      section("Calibration of p_gain", chancesPlot(view.chances)),
      html("div", {},
        section("Error and calibration by size", errorTable("Measured", view.sizes, least_us)),
        section("Beside the baselines", baselineTable(report))),
      section("Error by family, the worst first",
        html("div", { class: "scrolling families" }, errorTable("Family", families, least_us, familyLink)),
        note("Choose a family for its worst cases."),
        families.length < view.family_count && note(`These are the worst ${families.length} of ${whole(view.family_count)}.`))),
    worst.element));
}
