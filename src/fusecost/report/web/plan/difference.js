// What the details say of the difference that a group is in.

const GROUPS_AT_ONCE = 5, NAMES_AT_ONCE = 12;

function members(names, lead) {
  const name = (text) => html("span", { title: text }, shortened(text, 44));
  return html("div", { class: "members" }, lead, paged(html("span", { class: "names" }), names, NAMES_AT_ONCE, name));
}

// What each mark means, in the words of its kind of change.
function markNotes(plan, marks) {
  const note = ({ node, mark, is_ours = true }) => html("p", { class: "marks" },
    !is_ours && "Only in the other plan, ", html("span", { class: "tag mark" }, mark), " on ",
    html("b", {}, shortened(plan.view.nodes[node].name, 44)), `: ${plan.view.mark_words[mark].meaning}.`);
  return marks.length > 0 && paged(html("div"), marks, GROUPS_AT_ONCE, note);
}

function differenceSection(diff, difference, chosen, choose) {
  const { groups, theirs, refusal, gain, isPriced } = difference;
  const lines = diff.lines(difference);
  const ours = (group) => members(
    diff.plan.ops(group).map((op) => op.name),
    html("button", { class: "link", "data-focus": `member ${group.kernel}`, onclick: () => choose({ group }) }, group.kernel));
  const side = (label, us, items, render) => items.length > 0 && [html("h4", {}, `${label} · ${time(us)}`), paged(html("div"), items, GROUPS_AT_ONCE, render)];
  return html("section", { class: "difference" },
    html("h3", {}, diff.action(difference)),
    isPriced
      ? html("p", {}, "This plan ", html("b", { class: gainKind(gain, Boolean(refusal)) }, gainText(gain)), " here.")
      : html("p", {}, "The model does not price this change; only a timing tells what it gains."),
    refusal && html("p", {}, html("span", { class: "tag refused" }, "refused"), ` Our rules refuse the other way, whatever its time: ${refusal}`),
    markNotes(diff.plan, difference.marks),
    lines.length > 0 && sourceLines(lines),
    side("This plan", difference.ours_us, groups.toSorted((a, b) => (b === chosen) - (a === chosen)), ours),
    side(diff.isWithCompiler ? "The compiler's" : diff.other, difference.theirs_us, theirs, (names) => members(names)),
    diff.isPredicted && html("small", {}, "The compiler may make several kernels of one group."));
}
