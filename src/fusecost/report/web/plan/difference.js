// What the details say of the difference that a group is in.

const GROUPS_AT_ONCE = 5, NAMES_AT_ONCE = 12;

function members(names, lead) {
  const name = (text) => html("span", { title: text }, shortened(text, 44));
  return html("div", { class: "members" }, lead, paged(html("span", { class: "names" }), names, NAMES_AT_ONCE, name));
}

function differenceSection(diff, difference, choose) {
  const { main, groups, theirs, refusal, gain } = difference;
  const lines = diff.lines(difference);
  const ours = (group) => members(
    diff.plan.ops(group).map((op) => op.name),
    html("button", { class: "link", "data-focus": `member ${group.kernel}`, onclick: () => choose({ group }) }, group.kernel));
  const side = (label, us, items, render) => [html("h4", {}, `${label} · ${time(us)}`), paged(html("div"), items, GROUPS_AT_ONCE, render)];
  return html("section", { class: "difference" },
    html("h3", {}, diff.action(difference)),
    refusal
      ? html("p", {}, html("span", { class: "tag refused" }, "refused"), ` Our rules refuse the other way, whatever its time: ${refusal}`)
      : html("p", {}, "This plan ", html("b", { class: gainKind(gain) }, gainText(gain)), " here."),
    lines.length > 0 && sourceLines(lines),
    side("This plan", difference.ours_us, [main, ...groups.filter((group) => group !== main)], ours),
    side(diff.isWithCompiler ? "The compiler's" : diff.other, difference.theirs_us, theirs, (names) => members(names)),
    diff.isPredicted && html("small", {}, "The compiler may make several kernels of one group."));
}
