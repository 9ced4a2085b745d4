// What a service's store holds: how each model has fared over time, the promotions, and the data sets.

const DRIFT_PLOTS = [
  { key: "error", title: "Error", weight: "timings", about: "mean, as a share of the measured time" },
  { key: "bias", title: "Bias", weight: "timings", about: "above 0, predictions are too long", aim: 0 },
  { key: "coverage", title: "Coverage", weight: "timings", about: "timings inside their 90% intervals", aim: 0.9, most: 1 },
  { key: "unbacked", title: "Unbacked answers", weight: "answers", about: "those that no timings back", most: 1 },
];
const DRIFT_COLOURS = ["#2f6fd0", "#c07a1a", "#1b7a43", "#8e44ad", "#b8352b", "#5d6878"];
const DRIFT_BOX = { left: 48, top: 8, width: 250, height: 110 };
const DRIFT_KEY = "Each point is one hour of one version, and each figure is the latest. A dashed line is the aim, and a dotted one a promotion or a rollback.";
const HOUR_SECONDS = 3600, MOST_MOVES_SHOWN = 50;

const when = (seconds) => new Date(seconds * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
const briefly = (seconds) => new Date(seconds * 1000).toLocaleString([], { month: "short", day: "numeric", hour: "numeric" });
const signedPercent = (share) => (share === null ? "–" : `${share < 0 ? "−" : ""}${percent(Math.abs(share))}`);
const shortDigest = (digest) => (digest ? digest.slice(0, 12) : "shipped");

function historyView({ live, moves, datasets, drift }) {
  const names = [...new Set([...Object.keys(live), ...drift.map((hour) => hour.model)])];
  const sizes = datasets.map(({ name, rows, changed_at, target }) => [name, String(target.device ?? "–"), whole(rows), when(changed_at)]);
  return html("div", { class: "history" },
    names.map((name) => modelHistory(name, live[name], moves.filter((move) => move.name === name), drift.filter((hour) => hour.model === name))),
    html("section", {}, html("h2", {}, "Data sets"),
      datasets.length ? table(["Name", "Device", "Rows", "Last added to"], sizes) : html("p", { class: "soft" }, "No timings have been sent yet.")));
}

function modelHistory(name, liveDigest, moves, hours) {
  const digests = [...new Set(hours.map((hour) => hour.digest))];
  const colourOf = (digest) => DRIFT_COLOURS[digests.indexOf(digest) % DRIFT_COLOURS.length];
  const swatch = (digest) => digests.includes(digest) && html("i", { class: "swatch", style: `background:${colourOf(digest)}` });
  const rows = moves.slice(-MOST_MOVES_SHOWN).reverse().map(({ made_at, action, digest, verdict }) => [
    when(made_at), action === "promote" ? "promoted" : "rolled back to", [swatch(digest), html("code", {}, shortDigest(digest))],
    verdict ? html("span", { title: verdict.sentences.join(" ") }, verdict.status) : action === "promote" ? "not judged" : "–"]);
  const plots = DRIFT_PLOTS.map((plot) => driftPlot(plot, hours, moves, colourOf, liveDigest));
  return html("section", { "aria-label": name },
    html("h2", {}, name, liveDigest && html("small", {}, ` now serves ${shortDigest(liveDigest)}`)),
    hours.length ? [html("p", { class: "soft" }, DRIFT_KEY), html("div", { class: "plots" }, plots)] : html("p", { class: "soft" }, "It has scored no timings and given no answers in the last 30 days."),
    moves.length > 0 && table(["When", "Action", "Version", "Verdict"], rows));
}

function driftPlot({ key, title, weight, about, aim, most }, hours, moves, colourOf, liveDigest) {
  const known = hours.filter((hour) => hour[key] !== null), { left, top, width, height } = DRIFT_BOX;
  // The hour of a promotion has a point for each version.
  const latest = known.findLast((hour) => hour.time === known.at(-1).time && hour.digest === liveDigest) ?? known.at(-1);
  const caption = html("figcaption", {}, html("b", {}, title), latest && ` ${signedPercent(latest[key])}`, html("small", {}, about));
  if (!known.length) return html("figure", {}, caption, html("p", { class: "soft" }, `No ${weight} yet.`));
  const start = hours[0].time, end = hours.at(-1).time + HOUR_SECONDS, values = known.map((hour) => hour[key]);
  const [low, high] = [Math.floor(10 * Math.min(0, ...values)) / 10, most ?? Math.ceil(10 * Math.max(0.1, ...values)) / 10];
  const x = (time) => left + (width * (time - start)) / (end - start), y = (value) => top + (height * (high - value)) / (high - low);
  const place = (hour) => [x(hour.time + HOUR_SECONDS / 2), y(hour[key])];
  const lines = [...Map.groupBy(known, (hour) => hour.digest)].map(([digest, its]) =>
    svg("g", { style: `color:${colourOf(digest)}` }, svg("polyline", { points: its.map(place).join(" ") }),
      its.map((hour) => svg("circle", { cx: place(hour)[0], cy: place(hour)[1], r: its.length > 60 ? 1.5 : 3 },
        svg("title", {}, `${when(hour.time)}, ${shortDigest(digest)}: ${signedPercent(hour[key])} of ${whole(hour[weight])} ${weight}`)))));
  const marks = moves.filter((move) => start <= move.made_at && move.made_at <= end);
  return html("figure", {}, caption,
    svg("svg", { viewBox: `0 0 ${left + width + 8} ${top + height + 22}`, role: "img", "aria-label": `${title} by the hour` },
      [low, high].map((value) => [svg("path", { class: "grid", d: `M${left},${y(value)}h${width}` }),
        svg("text", { x: left - 5, y: y(value) + 4, "text-anchor": "end" }, value ? signedPercent(value) : "0")]),
      aim !== undefined && svg("path", { class: "aim", d: `M${left},${y(aim)}h${width}` }),
      marks.map((move) => svg("path", { class: "move", d: `M${x(move.made_at)},${top}v${height}` }, svg("title", {}, `${move.action}: ${shortDigest(move.digest)}`))),
      lines,
      svg("text", { x: left, y: top + height + 16 }, briefly(start)), svg("text", { x: left + width, y: top + height + 16, "text-anchor": "end" }, briefly(end))));
}
