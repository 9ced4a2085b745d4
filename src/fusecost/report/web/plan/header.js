// The head of a plan's page: what was planned, the figures of the whole, and the answer in a few words.

const MOST_HEADLINE_LINES = 3;

const sizeText = (size) => (Array.isArray(size) ? size.join("..") : String(size));

function heading({ view, groups }) {
  const folded = view.folded.length ? `, with ${whole(view.folded.length)} more folded away` : "";
  return html("div", { class: "heading" },
    html("h1", { title: view.name }, view.file || view.name),
    html("div", {}, `${count(view.nodes.length, "node")} in ${count(groups.length, "kernel")}${folded}`));
}

function conditions({ dims, sizes, model, device_name }) {
  const at = Object.entries(dims).map(([name, size]) => `${name} = ${sizeText(size)}`).join(", ");
  return html("div", { class: "conditions soft" },
    at && `At ${at}${sizes.length ? "; times are at the largest size" : ""}. `,
    `Predicted by ${model.name} for ${device_name}.`);
}

function planStats({ view, groups, diff }) {
  const times = (slow, fast) => `${(slow / fast || 1).toFixed(2)}×`;
  const generated = groups.filter((group) => !group.is_library);
  const isMixed = generated.length > 0 && generated.length < groups.length;
  const compiledUs = diff?.isWithCompiler ? diff.time_us : view.baseline === "compiler" && view.baseline_us;
  return [
    stat(time(view.time_us), "this plan"),
    compiledUs !== false && stat(time(compiledUs), diff?.isPredicted ? "the compiler's plan" : "as compiled"),
    diff?.isWithCompiler === false && stat(time(diff.time_us), shortened(diff.other, 28)),
    stat(time(view.unfused_us), "unfused"),
    compiledUs === false ? stat(times(view.unfused_us, view.time_us), "speedup over unfused") : stat(times(compiledUs, view.time_us), "speedup over the compiler"),
    compiledUs === false && isMixed &&
      stat(times(total(generated, (group) => group.baseline_us), total(generated, (group) => group.time_us)), "outside library calls"),
    stat(bytes(view.peak_bytes), "peak memory"),
    stat(view.backed_text, "backed by timings"),
    view.unplanned_share > 0 && stat(view.unplanned_text, "in bodies not planned"),
  ];
}

const planHeader = (plan) => html("header", {}, heading(plan), planStats(plan), warningList(plan.view.warnings), conditions(plan.view),
  plan.view.mismatch && html("p", { class: "notice" }, `${capitalised(plan.view.mismatch)}.`));

function gapSentence(diff) {
  const { differences, refused, gain, other } = diff;
  const named = diff.isPredicted ? `${other}, as we predict it,` : other;
  if (!differences.length) return diff.isWithCompiler ? `We would change nothing: ${named} is the same as this one.` : `${named} is the same as this plan.`;
  const amount = (us, isRefused) => html("b", { class: gainKind(us, isRefused) }, gainText(us, diff.isPriced));
  const places = count(differences.length, "place");
  const start = diff.isWithCompiler ? `We would change ${named} in ${places}. That ` : `This plan differs from ${named} in ${places}, and `;
  const allowedGain = gain - total(refused, (each) => each.gain);
  return [
    start, amount(gain, refused.length > 0), gain === 0 ? "." : ` in all (${shareOf(Math.abs(gain), diff.time_us)}).`,
    refused.length > 0 && [" ", html("span", { class: "tag refused" }, "refused"), ` Our rules refuse the other plan in ${count(refused.length, "place")}`],
    refused.length > 0 && (refused.length < differences.length ? ["; in the rest, this plan ", amount(allowedGain), "."] : "."),
  ];
}

function linesInBrief(lines) {
  const rest = lines.length - MOST_HEADLINE_LINES;
  return lines.slice(0, MOST_HEADLINE_LINES).map(withoutFolders).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

function planAnswer(plan, choose) {
  const { diff, costliest, view } = plan;
  const link = (group, text) => html("button", { class: "link", onclick: () => choose({ group }) }, text);
  const first = diff?.ranked[0];
  const lines = first ? diff.lines(first) : [];
  return html("section", { class: "answer" },
    diff && html("p", { class: "gap" }, gapSentence(diff)),
    first && !first.refusal && html("p", { class: "largest" },
      `The largest ${diff.noun}: `, link(first.main, diff.action(first)), lines.length > 0 && ` at ${linesInBrief(lines)}`,
      first.alike.length > 1 && ` (${first.alike.length} times)`, ", which ", html("b", { class: gainKind(first.gainOfAll) }, gainText(first.gainOfAll, first.isPriced))),
    costliest && html("p", { class: "costliest" },
      "The costliest kernel: ", link(costliest, costliest.kernel),
      `, ${plan.summary(costliest)}, ${time(costliest.time_us)} (${shareOf(costliest.time_us, view.time_us)})`));
}
