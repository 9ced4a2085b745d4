// The page of an evaluation.

const PLOT = 380, MARGIN = 52;

// Square, with the diagonal on which a perfect model would lie. `share` takes a value to its place, from 0 to 1.
function squarePlot({ ticks, share, label, across, up }, marks) {
  const x = (value) => MARGIN + PLOT * share(value), y = (value) => 10 + PLOT * (1 - share(value));
  const grid = ticks.map((tick) => [
    svg("path", { class: "grid", d: `M${x(tick)},10v${PLOT}M${MARGIN},${y(tick)}h${PLOT}` }),
    svg("text", { x: x(tick), y: PLOT + 26, "text-anchor": "middle" }, label(tick)),
    svg("text", { x: MARGIN - 5, y: y(tick) + 4, "text-anchor": "end" }, label(tick))]);
  return svg("svg", { class: "plot", viewBox: `-14 0 ${PLOT + MARGIN + 40} ${PLOT + 50}` }, grid,
    svg("path", { class: "diagonal", d: `M${MARGIN},${10 + PLOT}l${PLOT},${-PLOT}` }),
    marks.map(([a, b, radius, title]) => svg("circle", { cx: x(a), cy: y(b), r: radius }, svg("title", {}, title))),
    svg("text", { x: MARGIN + PLOT / 2, y: PLOT + 46, "text-anchor": "middle" }, across),
    svg("text", { transform: `translate(-3,${PLOT / 2}) rotate(-90)`, "text-anchor": "middle" }, up));
}

function timesPlot(points) {
  const logs = points.flatMap(([measured, predicted]) => [Math.log10(measured), Math.log10(predicted)]);
  const low = Math.floor(Math.min(...logs)), high = Math.floor(Math.max(...logs)) + 1;
  const ticks = Array.from({ length: high - low + 1 }, (_, at) => 10 ** (low + at));
  const axes = { ticks, share: (us) => (Math.log10(us) - low) / (high - low), label: time, across: "measured", up: "predicted" };
  return squarePlot(axes, points.map(([a, b, family]) => [a, b, points.length > 500 ? 2 : 4, `${family}: ${time(a)}, predicted ${time(b)}`]));
}

function chancesPlot(chances) {
  if (!chances.length) return html("p", {}, "These timings hold no merges, so p_gain cannot be checked.");
  const axes = { ticks: [0.001, 0.25, 0.5, 0.75, 1], share: (p) => p, label: (p) => p.toFixed(2), across: "p_gain", up: "share that did gain" };
  return squarePlot(axes, chances.map((each) => [each.said, each.was, 4 + 2 * Math.log10(each.count), count(each.count, "merge")]));
}

function errorTable(title, rows) {
  const most = Math.max(...rows.map((row) => row.error));
  return table([title, "Timings", "Mean error", "", "Median ratio", "In 90% interval"],
    rows.map((row) => [shortened(row.name, 32), row.count.toLocaleString("en"), percent(row.error), bar(row.error / most, "fused"), `${row.bias.toFixed(2)}×`, percent(row.coverage)]));
}

function worstCase({ graph, times: [measured, predicted, low, high], nodes }, at) {
  const box = { key: 0, title: count(nodes.length, "op"), kind: "fused", ops: nodes };
  return html("details", { class: "case", open: at < 2 && "" },
    html("summary", {}, html("b", {}, `${figure(predicted / measured)}×`), ` ${graph}: predicted ${time(predicted)} (${time(low)} to ${time(high)}), measured ${time(measured)}`),
    html("div", { class: "canvas" }, drawGraph([box], [])));
}

function showEvaluation(view, parent) {
  const { report } = view, fixed = (value) => value?.toFixed(3) ?? "–";
  const section = (title, ...content) => html("section", {}, html("h2", {}, title), content);
  const measures = (name, each) => [name.replace("_", " "), percent(each.mape), fixed(each.tau), percent(each.balanced_accuracy), fixed(each.over_optimum), percent(each.slower)];
  document.title = `${report.model.name} on ${view.name} · fusecost`;
  parent.append(html("div", { class: "evaluation" },
    html("header", {},
      html("div", { class: "heading" }, html("h1", {}, `${report.model.name} on ${view.name}`), html("span", {}, `${count(report.counts.timings, "timing")}, ${count(report.counts.merges, "merge")}`)),
      stat(percent(report.mape), "mean error, from 5 µs"), stat(fixed(report.tau), "Kendall's tau"), stat(percent(report.coverage), "in the 90% interval")),
    report.warnings.map((warning) => html("p", { class: "notice" }, warning)),
    html("div", { class: "panels" },
      section("Predicted against measured", view.points.length > 0 && timesPlot(view.points)),
      section("Calibration of p_gain", chancesPlot(view.chances)),
      html("div", {}, section("Error and calibration by size", errorTable("Measured", view.sizes)),
        section("Beside the baselines", table(["", "MAPE", "tau", "Balanced accuracy", "Over optimum", "Slower"],
          [measures("the model", report), ...Object.entries(report.baselines).map(([name, each]) => measures(name, each))]))),
      section("Error by family, the worst first", html("div", { class: "scrolling" }, errorTable("Family", view.families)))),
    section("The worst cases", view.worst.map(worstCase))));
}
