// Why a group was not fused with each of its neighbours.

const CAUSES = { rule: "not allowed", loop: "would close a cycle", slower: "slower fused", tie: "about equal", missed: "faster fused", unjudged: "not judged" };

const shellWord = (text) => (/^[\w./][\w./:-]*$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

// Where there are times, the text is what follows them.
function verdictText({ text, fused_us, apart_us }) {
  return fused_us === null ? text : `the predicted time is ${time(fused_us)} fused, against ${time(apart_us)} apart${text}`;
}

function verdictCard(plan, group, verdict, choose) {
  const other = plan.groups[verdict.between.find((place) => place !== group.place)];
  const label = `${other.place < group.place ? "↑" : "↓"} ${other.kernel}: ${plan.summary(other)}`;
  const command = `fusecost explain ${[plan.view.file || "GRAPH", plan.lastOp(group).name, plan.lastOp(other).name].map(shellWord).join(" ")}`;
  const text = verdictText(verdict);
  const reason = ([why, effect]) => html("li", {}, html("b", { class: gainKind(-effect) }, `Fusing ${gainText(-effect)}:`), ` ${why}`);
  return html("div", { class: "verdict" },
    // The neighbour has a card for this pair too, which then takes the focus.
    html("button", { class: "link", title: label, "data-focus": `verdict ${verdict.between}`, onclick: () => choose({ group: other }) }, label),
    html("span", { class: `tag ${verdict.cause}` }, CAUSES[verdict.cause]),
    verdict.cause === "unjudged"
      ? html("p", {}, "The plan has too many pairs for one page. With this plan's options, ask: ", html("code", {}, command))
      : html("p", { title: text }, text.replace(/\S{45,}/g, (name) => shortened(name, 44))),
    html("ul", {}, verdict.reasons.map(reason)));
}

function verdictSection(plan, group, choose) {
  const { verdicts } = group;
  if (!verdicts.length) return null;
  return [
    html("h3", {}, "Why not with its neighbours"),
    paged(html("div"), verdicts, DETAILS_AT_ONCE, (verdict) => verdictCard(plan, group, verdict, choose)),
  ];
}
