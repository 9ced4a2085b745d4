// What the page of a plan says of the chosen group.

const DETAILS_AT_ONCE = 40;

const listed = (items, cells) => paged(html("table"), items, DETAILS_AT_ONCE, (item) => tableRow(cells(item)));
const named = (name, below) => [html("div", { class: "name", title: name }, shortened(name, 120)), html("small", {}, below)];
const sourceLine = (place) => html("div", { class: "source", title: place }, withoutFolders(place));
const sourceLines = (places) => paged(html("div"), places, 8, sourceLine);

function foundNote({ found, op }) {
  return html("p", { class: "found" }, html("b", {}, found.name), ` ${FINDABLE_KINDS[found.kind].sentence(found.detail)}`, op && op.name !== found.detail && ` It leads to ${op.name}.`);
}

function tensorSection(title, tensors) {
  if (!tensors.length) return null;
  const size = total(tensors, ([, , itsSize]) => itsSize);
  return [html("h3", {}, `${title} · ${bytes(size)}`), listed(tensors, ([name, shape, itsSize]) => [named(name, shape), bytes(itsSize)])];
}

function opSection(plan, group) {
  const cells = (op) => [
    [named(op.name, op.results.join("; ")), op.place && sourceLine(op.place), op.op_name && html("div", { class: "source" }, op.op_name)],
    opName(op.op) + (group.recomputed.includes(op.name) ? ", again" : ""),
  ];
  return [html("h3", {}, count(group.nodes.length, "op")), listed(plan.ops(group), cells)];
}

function repeatSteps(alike, group, choose) {
  const at = alike.indexOf(group);
  const step = (by, text, label) =>
    html("button", { "aria-label": label, "data-focus": label, onclick: () => choose({ group: alike.at((at + by) % alike.length) }) }, text);
  return [step(-1, "‹", "Previous repeat"), ` ${at + 1} of ${alike.length} `, step(1, "›", "Next repeat")];
}

function factTable(plan, group, choose) {
  const alike = plan.alike.get(group.likeness);
  const facts = [
    ["90% interval", `${time(group.low_us)} to ${time(group.high_us)}`],
    ["Unfused", time(group.baseline_us)],
    group.block && ["Runs", `${whole(group.runs)}× in ${group.block}`],
    group.sources.length && ["From", sourceLines(group.sources)],
    ["Share of the plan", shareOf(group.time_us, plan.view.time_us)],
    ["Basis", group.basis === "learned" ? "learned from timings" : `analytical: ${group.note ?? "no timings back it"}`],
    group.beyond.length && ["Beyond the timings in", group.beyond.join(", ")],
    group.lifted && ["Lifted", "runs as the library's op"],
    alike.length > 1 && ["Repeats", repeatSteps(alike, group, choose)],
  ];
  return table(null, facts.filter(Boolean));
}

function choiceDetails(plan, choice, choose) {
  const { group, found } = choice;
  if (!group) return found && foundNote(choice);
  const difference = plan.diff?.byGroup.get(group);
  return [
    found && foundNote(choice),
    html("h2", {}, html("span", {}, group.kernel), html("b", {}, time(group.time_us))),
    factTable(plan, group, choose),
    markNotes(plan, group.marked.map(([node, mark]) => ({ node, mark })).filter(({ node }) => !difference?.marks.some((each) => each.node === node))),
    difference && differenceSection(plan.diff, difference, group, choose),
    verdictSection(plan, group, choose),
    tensorSection("Reads", group.reads),
    tensorSection("Writes", group.writes),
    opSection(plan, group),
  ];
}
