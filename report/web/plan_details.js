// What the page of a plan says of one group.

const MAX_ROWS = 40;
const CAUSES = { rule: "not allowed", loop: "would loop", slower: "slower fused", tie: "about equal", missed: "faster fused" };

function listed(rows) {
  return [table(null, rows.slice(0, MAX_ROWS)), rows.length > MAX_ROWS && html("p", {}, `and ${rows.length - MAX_ROWS} more`)];
}

const named = (name, below) => [html("div", { class: "name", title: name }, shortened(name, 44)), html("small", {}, below)];

const sourceLine = (place) => html("div", { class: "source", title: place }, shortened(withoutFolders(place), 36));
const originOf = (op) => [op.place && sourceLine(op.place), op.op_name && html("div", { class: "source", title: op.op_name }, shortened(op.op_name, 36))];

function tensorSection(title, tensors) {
  const rows = tensors.map(([name, shape, size]) => [named(name, shape), bytes(size)]);
  return tensors.length > 0 && [html("h3", {}, `${title} · ${bytes(total(tensors, (each) => each[2]))}`), listed(rows)];
}

const verdictText = ({ text, fused_us, apart_us }) =>
  fused_us === null ? text.replace(/\S{45,}/g, (name) => shortened(name, 44)) : text.replace(/[\d,.]+ us fused, against [\d,.]+ us/, `${time(fused_us)} fused, against ${time(apart_us)}`);

function verdictCard(page, group, verdict) {
  const other = page.groups[verdict.between.find((place) => place !== group.place)];
  const reason = ([text, effect]) => html("li", {}, html("b", { class: effect > 0 ? "worse" : "better" }, change(effect)), ` ${text}`);
  return html("div", { class: "verdict" },
    html("button", { onclick: () => page.select(other) }, `${other.place < group.place ? "↑" : "↓"} ${other.kernel}: ${page.summary(other)}`),
    html("span", { class: `tag ${verdict.cause}` }, CAUSES[verdict.cause]),
    html("p", { title: verdict.text }, verdictText(verdict)), html("ul", {}, verdict.reasons.map(reason)));
}

function differenceSection(other, difference) {
  const side = (label, groups, us) => [html("h4", {}, `${label} · ${time(us)}`),
    groups.slice(0, MAX_ROWS).map((names) => html("p", { class: "members" }, names.map((name) => shortened(name, 44)).join(", ")))];
  return html("section", { class: "difference" },
    html("h3", {}, `The other way: ${change(difference.theirs_us - difference.ours_us)}`),
    side("This plan", difference.ours, difference.ours_us), side(other, difference.theirs, difference.theirs_us),
    difference.refusal && html("p", {}, `Our rules refuse it: ${difference.refusal}`));
}

function groupDetails(page, group, difference) {
  const alike = page.alike.get(group.likeness), at = alike.indexOf(group);
  const step = (by, label) => html("button", { onclick: () => page.select(alike.at((at + by) % alike.length)) }, label);
  const ops = group.nodes.map((id) => page.view.nodes[id]);
  const marks = Object.entries(group.marks).map(([tensor, mark]) => `${mark} ${tensor}`);
  const facts = [
    ["90% interval", `${time(group.low_us)} to ${time(group.high_us)}`],
    ["Unfused", time(group.baseline_us)],
    group.block && ["Runs", `${group.runs.toLocaleString("en")}× in ${shortened(group.block, 44)}`],
    group.sources.length && ["From", group.sources.slice(0, MAX_ROWS).map(sourceLine)],
    ["Share of the plan", percent(group.time_us / page.view.time_us)],
    ["Basis", group.basis === "learned" ? "learned from timings" : `analytical: ${group.note ?? "no timings back it"}`],
    group.beyond.length && ["Beyond the timings in", group.beyond.join(", ")],
    marks.length && ["Marks", marks.join(", ")],
    group.lifted && ["Lifted", "runs as the library's op"],
    alike.length > 1 && ["Repeats", [step(-1, "‹"), ` ${at + 1} of ${alike.length} `, step(1, "›")]],
  ];
  return [
    html("h2", {}, group.kernel, html("b", {}, time(group.time_us))),
    table(null, facts.filter(Boolean)),
    difference && differenceSection(page.view.comparison.other, difference),
    group.verdicts.length > 0 && [html("h3", {}, "Why not with its neighbours"), group.verdicts.slice(0, MAX_ROWS).map((each) => verdictCard(page, group, each))],
    tensorSection("Reads", group.reads),
    tensorSection("Writes", group.writes),
    html("h3", {}, count(ops.length, "op")),
    listed(ops.map((op) => [[named(op.name, op.results.join("; ")), originOf(op)], opName(op.op) + (group.recomputed.includes(op.name) ? ", again" : "")])),
  ];
}
