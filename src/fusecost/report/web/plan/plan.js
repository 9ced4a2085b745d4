// A plan's view, with the links between its groups worked out.

const MOST_SUMMARY_OPS = 6;

class Plan {
  constructor(view) {
    this.view = view;
    this.groups = view.groups.map((group, place) => ({ ...group, place, links: [], verdicts: [] }));
    this.holders = view.nodes.map(() => []); // by node, the groups that compute it
    for (const group of this.groups) for (const id of group.nodes) this.holders[id].push(group);
    for (const group of this.groups) this.link(group);
    for (const verdict of view.verdicts) for (const place of verdict.between) this.groups[place].verdicts.push(verdict);
    this.alike = Map.groupBy(this.groups, (group) => group.likeness);
    this.costliest = greatest(this.groups, (group) => group.time_us);
    this.diff = view.comparison && new PlanDiff(this, view.comparison);
  }

  link(group) {
    const inside = new Set(group.nodes);
    for (const op of this.ops(group)) {
      for (const from of op.from.filter((id) => !inside.has(id))) {
        const [source] = this.holders[from];
        const link = [source.place, from, group.place, op.id, op.after?.includes(from) ? "control" : "between"];
        group.links.push(link);
        source.links.push(link);
      }
    }
  }

  ops(group) {
    return group.nodes.map((id) => this.view.nodes[id]);
  }

  // The op that a group is known by in another plan of the graph, where kernels have other numbers.
  lastOp(group) {
    const ops = this.ops(group);
    return ops.findLast((op) => !group.recomputed.includes(op.name)) ?? ops.at(-1);
  }

  summary(group) {
    const ops = this.ops(group);
    if (ops.length === 1) return `${opName(ops[0].op)} ${shortShape(ops[0])}`;
    const rest = ops.length - MOST_SUMMARY_OPS;
    return ops.slice(0, MOST_SUMMARY_OPS).map((op) => opName(op.op)).join(" ") + (rest > 0 ? ` +${rest}` : "");
  }

  kind(group) {
    if (group.nodes.length > 1) return "fused";
    return group.is_library ? "library" : "single";
  }

  // A choice has a `group`, and may have an `op` of it to mark. This is the one that the page opens on.
  opening() {
    return { group: this.diff?.ranked[0]?.main ?? this.costliest };
  }

  // From the names of a kernel, of a node or of both. Undefined if the plan has neither.
  choiceNamed({ kernel, node }) {
    const op = this.view.nodes.find((each) => each.name === node);
    const holders = op ? this.holders[op.id] : this.groups;
    const group = holders.find((each) => each.kernel === kernel) ?? (op && holders[0]);
    return group && { group, op };
  }
}
