// The rows of the list beside a plan. Each has the `choice` that it makes, and knows which choices it stands for.

function kernelRows(plan, addsRepeats) {
  const rows = [...plan.alike.values()].map((groups) => {
    const group = greatest(groups, (each) => each.time_us);
    const allUs = total(groups, (each) => each.time_us);
    const amount = addsRepeats ? allUs : group.time_us;
    const repeats = addsRepeats ? `×${groups.length}, ${time(group.time_us)} each` : `×${groups.length}, ${time(allUs)} in all`;
    return {
      label: plan.summary(group), about: `${group.kernel} · ${plan.lastOp(group).name}`, repeats: groups.length > 1 && repeats,
      amount, figure: time(amount), kind: plan.kind(group),
      choice: { group }, holds: (choice) => choice.group?.likeness === group.likeness,
    };
  });
  return rows.sort((a, b) => b.amount - a.amount);
}

function differenceRows({ diff }) {
  return diff.ranked.map((difference) => {
    const { main, alike, refusal, gainOfAll } = difference;
    const kind = gainKind(gainOfAll, Boolean(refusal));
    const where = linesInBrief(diff.lines(difference)) || diff.plan.summary(main);
    return {
      label: diff.action(difference), about: `${main.kernel} · ${where}`, repeats: alike.length > 1 && `×${alike.length}, ${time(Math.abs(difference.gain))} each`,
      amount: Math.abs(gainOfAll), kind,
      figure: [refusal && html("div", {}, html("span", { class: "tag refused" }, "refused")), html("span", { class: kind }, gainText(gainOfAll, difference.isPriced))],
      choice: { group: main }, holds: (choice) => alike.includes(diff.byGroup.get(choice.group)),
    };
  });
}

function foundRows(plan, finds) {
  return finds.map(({ name, about, choice }) => ({
    label: name, about, amount: choice.group?.time_us ?? 0,
    figure: choice.group && time(choice.group.time_us), kind: choice.group ? plan.kind(choice.group) : "neutral",
    choice, holds: ({ group, op, found }) => group === choice.group && op === choice.op && found === choice.found,
  }));
}

function rowElement(row, mostAmount) {
  return html("button", { class: "row", tabindex: -1, title: `${row.label}\n${row.about}` },
    html("span", { class: "what" }, shortened(row.label, 120)),
    html("b", {}, row.figure),
    html("small", { class: "about" }, shortened(row.about, 90)),
    row.repeats && html("small", { class: "times" }, row.repeats),
    row.amount > 0 && bar(row.amount / mostAmount, row.kind));
}
