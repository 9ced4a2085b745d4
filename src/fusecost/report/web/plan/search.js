// Finds whatever the graph's file or the page has a name for.

// For each kind of name that the drawing does not hold: what the list calls it, and what the details say of it.
// The detail of one that `isOfAnother` is that other's name.
const FINDABLE_KINDS = {
  view: { label: "view", sentence: () => "is a view, which costs nothing and belongs to no kernel." },
  tensor: { label: "tensor", sentence: (detail) => `is a tensor${detail && `, ${detail}`}.` },
  original: { label: "op that the compiler fused", sentence: () => "is an op that the compiler has fused." },
  compiled: { label: "kernel of the compiler's", sentence: () => "is one of the compiler's own kernels." },
  call: { label: "call of a function", sentence: () => "is a call of a function, whose nodes stand in its place." },
  alias: { label: "stands for", isOfAnother: true, sentence: (tensors) => `stands for ${tensors}.` },
  inside: { label: "inside", isOfAnother: true, sentence: (holder) => `is inside ${holder}.` },
  folded: { label: "folded away", sentence: () => "is folded away: it is computed ahead of time or never needed, so it is in no kernel." },
  idle: { label: "in no kernel", sentence: () => "is in the file, but nothing of that name is left to run, so it is in no kernel." },
  removed: { label: "removed", sentence: (reason) => `was removed before planning, as it ${reason}.` },
};

// So that what the page shows can be typed on any keyboard.
const searchable = (text) => text.toLowerCase().replaceAll("×", "x").replace(/[µμ]/g, "u").replace(/\s+/g, " ").trim();

// The name in what was copied from HLO or MLIR: `%add.2`, with any punctuation around it, or the line that defines it.
const copiedName = (text) => text.match(/^[\s(,]*(?:ROOT\s+)?(?:%([\w.\-]+)|([\w.\-]+)\s+=\s)/)?.slice(1).find(Boolean);

// A find has a `name`, a few words `about` it, and the choice that it leads to. `labels` are its other names.
function* findsOf(plan) {
  for (const group of plan.groups) {
    const labels = [plan.summary(group), boxTitle(group), group.block];
    yield { name: group.kernel, about: plan.summary(group), labels, choice: { group } };
  }
  for (const group of plan.groups) {
    const again = new Set(group.recomputed);
    for (const op of plan.ops(group)) {
      const labels = [op.op, opName(op.op), opLabel(op), ...op.results, op.place, op.op_name];
      const about = `${group.kernel}${again.has(op.name) ? ", again" : ""} · ${opLabel(op)}`;
      yield { name: op.name, about, labels, choice: { group, op } };
    }
  }
  for (const [name, kind, detail, id] of plan.view.findable) {
    const { label, isOfAnother } = FINDABLE_KINDS[kind], holders = plan.holders[id] ?? [undefined];
    for (const group of isOfAnother ? holders : holders.slice(0, 1)) {
      const about = [group?.kernel, [label, detail].filter(Boolean).join(isOfAnother ? " " : " · ")].filter(Boolean).join(" · ");
      yield { name, about, labels: isOfAnother ? [] : [detail], choice: { group, op: plan.view.nodes[id], found: { name, kind, detail } } };
    }
  }
}

class Search {
  constructor(plan) {
    this.plan = plan;
  }

  // Made on first use, as a large plan's takes a moment.
  get index() {
    this.entries ??= Array.from(findsOf(this.plan), (find) => {
      const texts = [find.name, ...find.labels].filter(Boolean).map(searchable);
      return { find, name: searchable(find.name), texts, all: texts.join("\n") };
    });
    return this.entries;
  }

  // The nearest first. Where nothing has the whole query, its words may come in any order, as around a label's "…".
  matches(typed) {
    const query = searchable(typed);
    const words = query.split(/[ …]+/);
    const found = this.index.filter(({ all }) => all.includes(query));
    if (!found.length && copiedName(typed)) return this.matches(copiedName(typed));
    if (!found.length) return this.index.filter(({ all }) => words.every((word) => all.includes(word))).map(({ find }) => find);
    const distance = ({ find, name, texts }) =>
      [find.name === typed.trim(), name === query, texts.includes(query), name.endsWith(query), name.startsWith(query), name.includes(query), true].indexOf(true);
    const ranked = found.map((entry) => ({ find: entry.find, distance: distance(entry) }));
    return ranked.sort((a, b) => a.distance - b.distance).map(({ find }) => find);
  }

  choiceNamed(name, kernel) {
    const choices = this.index.map(({ find }) => find.choice).filter(({ found }) => found?.name === name);
    return choices.find(({ group }) => group?.kernel === kernel) ?? choices[0];
  }
}
